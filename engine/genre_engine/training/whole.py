"""Training an encoder's free blocks together with whatever follows them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from genre_engine.audio.cache import audio_of
from genre_engine.compute import batched
from genre_engine.datasets.tracks import Dataset, Track
from genre_engine.keys import keyed_bits
from genre_engine.spec.run import RunSpec
from genre_engine.training.clips import Clip, caches_clips
from genre_engine.training.features import Features
from genre_engine.training.optimizers import optimize
from genre_engine.training.outcome import NotFinite
from genre_engine.training.trainee import Epoch, Trainee

# Called after each batch with its number of clips. It may raise to give the epoch up.
Tick = Callable[[int], None]
Clips = Sequence[tuple[Track, Clip]]


class WholeTrainee(Trainee):
    """`tensors` share their memory with `modules`. Weights are fp32, and the encoder's arithmetic may be bf16."""

    def __init__(self, spec: RunSpec, dataset: Dataset, features: Features, tick: Tick) -> None:
        assert features.encoder.free is not None
        super().__init__(spec, {})
        self.dataset, self.features, self.tick, self.device = dataset, features, tick, features.compute.device
        self.lengths = {track: len(audio_of(track)) for track in dataset.tracks}
        self.modules = nn.ModuleDict()
        self.share_of_epoch = 0.0
        with self.drawing("init"):
            self.modules["encoder"] = features.encoder.free()
            self.modules.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def gather_tensors(self) -> None:
        """Call it once `modules` is complete."""
        self.modules.to(self.device)
        self._trained = {name: p for name, p in self.modules.named_parameters() if p.requires_grad}
        self.tensors = dict(self.modules.state_dict())
        for moment in ("first", "second"):
            self.tensors |= {f"{moment}.{name}": torch.zeros_like(p) for name, p in self._trained.items()}

    @property
    def progress(self) -> float:
        return super().progress + self.share_of_epoch / self.spec.train.epochs

    @contextlib.contextmanager
    def drawing(self, *where: str | int) -> Iterator[None]:
        """Within it, torch's own draws are keyed like any other."""
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(keyed_bits(self.spec.seed, *where))
            yield

    def encoded(self, clips: Clips) -> Tensor:
        """[clips, features]. The frozen part's output comes from the cache for a clip that comes again."""
        may_be_cached, segments = caches_clips(self.spec), self.spec.train.crops == "segments"
        is_cached = [may_be_cached and (t.split != "train" or (segments and not c.steps)) for t, c in clips]
        fresh = iter(self.features.fresh([pair for pair, known in zip(clips, is_cached, strict=True) if not known]))
        rows = [
            torch.from_numpy(self.features.of(track, [clip])[0]).to(self.device) if known else next(fresh)
            for (track, clip), known in zip(clips, is_cached, strict=True)
        ]
        with torch.autocast(self.device.type, torch.bfloat16, self.features.precision == "bf16"):
            features: Tensor = self.modules["encoder"](torch.stack(rows))
        return features

    def evaluated(self, clips: Clips) -> Iterator[Tensor]:
        """[clips, features] at a time, without dropout or batch statistics."""
        self.modules.eval()
        for batch in batched(clips, 4 * self.features.batch):
            with torch.no_grad():
                features = self.encoded(batch)
            self.tick(len(batch))
            yield features

    def steps(self, batches: Sequence[np.ndarray], loss_of: Callable[[np.ndarray], tuple[Tensor, int]]) -> None:
        """One epoch's steps. `loss_of` gives a batch's loss, and the number of clips that went into it."""
        self.modules.train()
        with self.drawing("dropout", self.schedule.epoch):
            for index, batch in enumerate(batches):
                loss, clips = loss_of(batch)
                found = torch.autograd.grad(loss, list(self._trained.values()), allow_unused=True)
                gradients = {name: g for name, g in zip(self._trained, found, strict=True) if g is not None}
                state = [[self.tensors[kind + name] for name in gradients] for kind in ("", "first.", "second.")]
                # The fused optimizers need each gradient laid out as its parameter is.
                alike = [
                    torch.empty_like(p).copy_(g) if p.stride() != g.stride() else g
                    for p, g in zip(state[0], gradients.values(), strict=True)
                ]
                before = self.schedule.epoch * len(batches) + index
                optimize(self.spec.train, self.schedule.lr, before, state[0], alike, *state[1:])
                self.share_of_epoch = (index + 1) / len(batches)
                self.tick(clips)

    def train_epoch(self) -> Epoch | NotFinite:
        """The curves' next point, or why it has failed."""
        raise NotImplementedError
