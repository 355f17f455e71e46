"""CLMR's pre-training: two views of a track should come out alike, and unlike the batch's other tracks."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from genre_engine import ranks
from genre_engine.datasets.tracks import Dataset, Track
from genre_engine.encoders.samplecnn import WIDTHS
from genre_engine.spec.heads import Contrastive
from genre_engine.spec.run import RunSpec
from genre_engine.training.clips import clips_of, plain_segments
from genre_engine.training.epochs import batches_of
from genre_engine.training.features import Features
from genre_engine.training.outcome import NotFinite, Outcome
from genre_engine.training.table import Part, labels_of
from genre_engine.training.trainee import Epoch, fault_in
from genre_engine.training.whole import Clips, Tick, WholeTrainee

_PROJECTED = 128
_NEIGHBOURS, _VOTE_TEMPERATURE, _KNN_CLIPS = 20, 0.1, 3


def nt_xent(projected: Tensor, temperature: float) -> Tensor:
    """Of [2·tracks, width], in which a track's two views are neighbours."""
    unit = functional.normalize(projected)
    itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    cosines, partners = (unit @ unit.T).masked_fill(itself, -torch.inf), torch.arange(len(unit), device=unit.device) ^ 1
    return functional.cross_entropy(cosines / temperature, partners)


class _Projected(nn.Module):
    """All that trains, as the one module that DDP wraps."""

    def __init__(self, trainee: WholeTrainee) -> None:
        super().__init__()
        self.parts, self._encoded = trainee.modules, trainee.encoded

    def forward(self, inputs: Tensor) -> Tensor:
        projected: Tensor = self.parts["projector"](self._encoded(inputs))
        return projected


class Pretraining(WholeTrainee):
    def __init__(self, spec: RunSpec, dataset: Dataset, features: Features, tick: Tick) -> None:
        assert isinstance(spec.head, Contrastive)
        super().__init__(spec, dataset, features, tick)
        self._settings, width = spec.head, WIDTHS[-1]
        with self.drawing("projector"):
            layers = nn.Linear(width, width, bias=False), nn.ReLU(), nn.Linear(width, _PROJECTED, bias=False)
        self.modules["projector"] = nn.Sequential(*layers)
        self.gather_tensors()
        self.views = [2 * len(batch) for batch in batches_of(spec, len(dataset.part("train")), 0)]  # in each batch
        self._projected: nn.Module = _Projected(self)

    def batches(self, epoch: int) -> Iterator[Clips]:
        tracks = self.dataset.part("train")
        for batch in batches_of(self.spec, len(tracks), epoch):
            chosen = (tracks[index] for index in batch)
            yield [(track, clip) for track in chosen for clip in clips_of(self.spec, track, self.lengths[track], epoch)]

    def share(self) -> None:
        """Take rank 0's state and precision, and from now on a share of each batch: all of it, if the ranks parted."""
        self.pause()
        self._projected = _Projected(self)
        if ranks.is_shared():
            told = [(self.schedule, self.precision)]
            distributed.broadcast_object_list(told, device=torch.device("cpu"))
            self.schedule, precision = told[0]
            self.use_precision(precision)
            for _, tensor in sorted(self.tensors.items()):
                distributed.broadcast(tensor, 0)
            self._projected = DistributedDataParallel(self._projected)

    def train_loss(self) -> Tensor:
        """One epoch's steps, which all ranks take together."""

        def loss_of(inputs: Tensor, views: Tensor) -> tuple[Tensor, Tensor]:
            loss = nt_xent(ranks.gathered(self._projected(inputs), int(views)), self._settings.temperature)
            return loss, loss[None] * int(views)

        self.compile_if_it_pays(sum(self.views))
        return self.steps(loss_of, [torch.tensor(self.views)], len(self.views)).sum() / sum(self.views)

    def train_epoch(self) -> Epoch | NotFinite:
        epoch = self.schedule.epoch
        point = {"epoch": epoch + 1, "lr": self.schedule.lr, "train_loss": float(self.train_loss())}
        if fault := fault_in(point):
            return fault
        is_due = (epoch + 1) % self._settings.knn_every == 0 or epoch + 1 == self.spec.train.epochs
        if self.dataset.genres and is_due:
            by_track = self.outcome().scores[0]
            point |= {f"valid_{name}": by_track[name] for name in ("accuracy", "macro_f1")}
        self.schedule.epoch, self.share_of_epoch = epoch + 1, 0
        return point

    def _embedded(self, tracks: list[Track]) -> Tensor:
        """[tracks, width]: the mean over a few evenly spaced chunks."""
        segments = {track: plain_segments(self.spec, track, self.lengths[track]) for track in tracks}
        places = (np.arange(_KNN_CLIPS) + 0.5) / _KNN_CLIPS
        clips = [(track, own[int(place * len(own))]) for track, own in segments.items() for place in places]
        return torch.cat(list(self.evaluated(clips))).view(len(tracks), _KNN_CLIPS, -1).mean(1)

    def outcome(self) -> Outcome:
        """The weights as they are, and where there are labels, how the nearest training tracks vote on validation."""
        weights = dict(self.modules.state_dict())
        if not self.dataset.genres:
            return Outcome(weights, {}, [], self.schedule.epoch)
        known, asked = (self._embedded(self.dataset.part(split)) for split in ("train", "valid"))
        cosines = functional.normalize(asked - known.mean(0)) @ functional.normalize(known - known.mean(0)).T
        nearest = cosines.topk(min(_NEIGHBOURS, len(known)))
        genres = torch.from_numpy(labels_of(self.dataset, "train")).to(self.device)[nearest.indices]
        ballots = functional.one_hot(genres, len(self.dataset.genres))
        votes = ((nearest.values / _VOTE_TEMPERATURE).exp()[..., None] * ballots).sum(1).double().clamp_min(1e-30)
        valid = Part(np.arange(len(asked)), np.ones(len(asked), np.int64), labels_of(self.dataset, "valid"))
        outcome = Outcome.of(weights, {"valid": votes.log().cpu().numpy()}, {"valid": valid}, self.schedule.epoch)
        return Outcome(weights, outcome.probabilities, outcome.scores[:1], outcome.epoch)
