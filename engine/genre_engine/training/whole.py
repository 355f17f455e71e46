"""Training an encoder's free blocks together with whatever follows them."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence

import torch
from torch import Tensor, nn

from genre_engine import ranks
from genre_engine.audio.cache import decoded
from genre_engine.compute import batched
from genre_engine.datasets.tracks import Dataset, Track
from genre_engine.graphs import replayed
from genre_engine.keys import keyed_bits
from genre_engine.spec.encoders import SampleCnn
from genre_engine.spec.run import RunSpec
from genre_engine.training.clips import Clip, caches_clips
from genre_engine.training.features import Features
from genre_engine.training.optimizers import optimize, step_counts, unscale
from genre_engine.training.outcome import NotFinite
from genre_engine.training.trainee import Epoch, Trainee
from genre_engine.transfer import sent

# Called after each batch with its number of clips. It may raise to give the epoch up.
Tick = Callable[[int], None]
Clips = Sequence[tuple[Track, Clip]]
_CPU_EVALUATED, _CUDA_EVALUATED = 16, 64
# From this many clips in a run, compiling SampleCNN for a card saves more time than it takes.
COMPILED_CLIPS = 1_000_000


class WholeTrainee(Trainee):
    """`tensors` share their memory with `modules`. Weights are fp32, and the encoder's arithmetic may be less."""

    def __init__(self, spec: RunSpec, dataset: Dataset, features: Features, tick: Tick) -> None:
        assert features.encoder.free is not None
        super().__init__(spec, {})
        self.dataset, self.features, self.tick, self.device = dataset, features, tick, features.compute.device
        self.lengths = {track: len(decoded(track)) for track in dataset.tracks}
        self.precision = features.precision
        self.modules = nn.ModuleDict()
        self.share_of_epoch = 0.0
        self._ahead: Generator[Tensor] | None = None
        self._compiled: Callable[[Tensor], Tensor] | None = None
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
        self.use_precision(self.precision)

    def use_precision(self, precision: str) -> None:
        """Only fp16 scales its loss, since its small gradients would become zero."""
        self.precision = precision
        if precision == "fp16":
            self.tensors.setdefault("loss_scale", torch.tensor(2.0**12, device=self.device))
        else:
            self.tensors.pop("loss_scale", None)

    @property
    def progress(self) -> float:
        return super().progress + self.share_of_epoch / self.spec.train.epochs

    @contextlib.contextmanager
    def drawing(self, *where: str | int) -> Iterator[None]:
        """Within it, torch's own draws are keyed like any other."""
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(keyed_bits(self.spec.seed, *where))
            yield

    def _frozen(self, clips: Clips) -> Tensor:
        """The frozen part's output, which comes from the cache for a clip that comes again."""
        may_be_cached, segments = caches_clips(self.spec), self.spec.train.crops == "segments"
        is_cached = [may_be_cached and (t.split != "train" or (segments and not c.steps)) for t, c in clips]
        if not any(is_cached):
            return self.features.fresh(clips)
        new = [pair for pair, known in zip(clips, is_cached, strict=True) if not known]
        fresh, rows = iter(self.features.fresh(new) if new else ()), []
        for (track, known), own in itertools.groupby(zip(clips, is_cached, strict=True), lambda p: (p[0][0], p[1])):
            alike = [clip for (_, clip), _ in own]
            rows += list(
                sent(self.features.of(track, alike), self.device) if known else itertools.islice(fresh, len(alike))
            )
        return torch.stack(rows)

    def _inputs(self, batches: Iterable[Clips]) -> Generator[Tensor]:
        """What the free blocks get for each batch. The lanes make it ahead of need."""
        pieces = ((piece, len(clips)) for clips in batches for piece in batched(clips, self.features.batch))
        blocks: list[Tensor] = []
        for block, size in self.features.compute.map(lambda piece: (self._frozen(piece[0]), piece[1]), pieces):
            blocks.append(block)
            if sum(map(len, blocks)) == size:
                yield torch.cat(blocks)
                blocks = []

    def encoded(self, inputs: Tensor) -> Tensor:
        """[clips, features]."""
        encoder = self._compiled if self._compiled and self.modules.training else self.modules["encoder"]
        with self.features.compute.autocast(self.precision):
            features: Tensor = encoder(inputs)
        return features

    def evaluated(self, clips: Clips) -> Iterator[Tensor]:
        """[clips, features] at a time, without dropout or batch statistics."""
        self.modules.eval()
        for inputs in self._inputs(batched(clips, _CPU_EVALUATED if self.features.compute.on_cpu else _CUDA_EVALUATED)):
            with torch.no_grad():
                features = self.encoded(inputs)
            self.tick(len(inputs))
            yield features

    def compile_if_it_pays(self, clips_an_epoch: int) -> None:
        """SampleCNN's time on a card goes into passes over memory, which the compiler joins."""
        is_long = clips_an_epoch * (self.spec.train.epochs - self.schedule.epoch) >= COMPILED_CLIPS
        if is_long and not self._compiled and self.device.type == "cuda" and isinstance(self.spec.encoder, SampleCnn):
            self._compiled = torch.compile(self.modules["encoder"])
            torch._dynamo.config.suppress_errors = True  # without a C compiler, it runs as it is

    def steps(
        self, loss_of: Callable[..., tuple[Tensor, Tensor]], more: Sequence[Iterable[Tensor]], count: int
    ) -> Tensor:
        """An epoch of `count` steps, none of which waits for the device.

        `loss_of` takes a batch's inputs and the next of each of `more`. It gives the loss, and rows to be returned.
        """
        epoch, names = self.schedule.epoch, list(self._trained)
        state = [[self.tensors[kind + name] for name in names] for kind in ("", "first.", "second.")]
        scale = self.tensors.get("loss_scale")
        if self._ahead is None:
            batches = (clips for later in itertools.count(epoch) for clips in self.batches(later))
            self._ahead = self._inputs(clips[ranks.own_rows(len(clips))] for clips in batches)

        def step(steps_before: Tensor, *inputs: Tensor) -> Tensor:
            loss, rows = loss_of(*inputs)
            torch.autograd.backward(loss if scale is None else loss * scale)
            gradients = [parameter.grad for parameter in self._trained.values() if parameter.grad is not None]
            self.modules.zero_grad()
            if scale is not None:
                unscale(gradients, scale)
            optimize(self.spec.train, self.schedule.lr, steps_before, state[0], gradients, *state[1:])
            return rows.detach()

        self.modules.train()
        # SampleCNN's kernels are long enough to hide their launches.
        run, seen = step if isinstance(self.spec.encoder, SampleCnn) else replayed(step, self.device, count), []
        with self.drawing("dropout", epoch):
            for steps_before, *inputs in zip(step_counts(epoch, count, self.device), self._ahead, *more, strict=False):
                seen.append(run(steps_before, *inputs))
                self.share_of_epoch = len(seen) / count
                self.tick(len(inputs[0]))
        return torch.cat(seen)

    def pause(self) -> None:
        """Drop the batches that were made ahead, as when it is done or its ranks change."""
        if self._ahead is not None:
            self._ahead.close()
        self._ahead = None

    def batches(self, epoch: int) -> Iterator[Clips]:
        raise NotImplementedError

    def train_epoch(self) -> Epoch | NotFinite:
        """The curves' next point, or why it has failed."""
        raise NotImplementedError
