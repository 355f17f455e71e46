"""A run in a worker's hands: everything that the worker writes into its folder."""

import importlib.metadata
import platform
import time
import traceback
from collections.abc import Iterator, Sequence
from functools import cache

import safetensors.torch

from genre_engine.datasets.tracks import Dataset
from genre_engine.encoders.load import fingerprints_tensor
from genre_engine.errors import cause_of
from genre_engine.files import write_atomic
from genre_engine.training.feature_set import FeatureSet
from genre_engine.training.outcome import Outcome
from genre_engine.training.trainee import Epoch
from genretui.jobs.monitor import Monitor
from genretui.jobs.planner import PlannedRun, data_record
from genretui.jobs.queue import Job
from genretui.store.artists import artists_file_of
from genretui.store.lines import Tail, append_event
from genretui.store.locks import Lock, try_lock
from genretui.store.runs import SETTLED, DamagedRun, Prediction, RunFolder, remarks_on
from genretui.text import percent

_LIBRARIES = ("genretui", "torch", "numpy", "av", "soxr", "librosa", "timm", "scikit-learn", "transformers")


@cache
def _versions() -> dict[str, str]:
    installed = ((name, found) for name in _LIBRARIES for found in importlib.metadata.distributions(name=name))
    return {"python": platform.python_version()} | {name: found.version for name, found in installed}


class Claim:
    def __init__(self, job: Job, run: PlannedRun, folder: RunFolder, lock: Lock) -> None:
        self.run, self.folder, self._job, self._lock = run, folder.current, job, lock
        self._home = folder
        self.fingerprints: bytes | None = None  # of the audio that trains its encoder, for its weights to carry
        try:
            self.record = self.folder.read()
        except DamagedRun:
            self.record = run.record()
        self._logged_epoch = 0

    @property
    def is_open(self) -> bool:
        return self._lock.fd >= 0

    def release(self) -> None:
        self._lock.release()

    def start(self, features: FeatureSet, weights_files: Sequence[str | None], dataset: Dataset) -> None:
        for draft in self.folder.path.glob(".*.tmp"):
            if "notes.json" not in draft.name:
                draft.unlink(missing_ok=True)
        self._logged_epoch = max((e["epoch"] for e in Tail(self.folder.events).events("epoch")), default=0)
        device = features.compute.name
        record = self.run.record()
        record["data"] = data_record(dataset)
        record["encoder_weights"]["files"] = weights_files
        self.record = record | {
            "status": "running",
            "created": self.record["created"],
            "started": time.time(),
            "job": self._job.id,
            "device": device,
            "precision": features.precision,
            "versions": _versions(),
        }
        self.folder.write(self.record, durable=False)
        append_event(self.folder.events, "started", job=self._job.id, device=device)
        self.folder.say(
            "\n".join([f"started on {device}, encoder in {features.precision}", *remarks_on(record["data"])])
        )

    def log_epoch(self, epoch: Epoch) -> None:
        """Epochs after the last checkpoint are trained again on resuming, but logged once."""
        if epoch["epoch"] > self._logged_epoch:
            self._logged_epoch = int(epoch["epoch"])
            append_event(self.folder.events, "epoch", **epoch)
            figures = [f"loss {epoch['train_loss']:.4f}"]
            figures += [f"valid loss {epoch['valid_loss']:.4f}"] if "valid_loss" in epoch else []
            figures += [f"valid accuracy {percent(epoch['valid_accuracy'])}"] if "valid_accuracy" in epoch else []
            self.folder.say(f"epoch {epoch['epoch']}: {', '.join(figures)}")

    def finish(self, outcome: Outcome, dataset: Dataset) -> None:
        weights = {name: tensor.cpu().contiguous().clone() for name, tensor in outcome.weights.items()}
        write_atomic(self.folder.weights, safetensors.torch.save(weights | fingerprints_tensor(self.fingerprints)))
        write_atomic(self.folder.artists, artists_file_of(dataset))
        self.folder.write_predictions(
            dataset.genres,
            (
                Prediction(track.name, split, track.genre, dataset.genres[row.argmax()], row.tolist())
                for split in outcome.probabilities
                for track, row in zip(dataset.part(split), outcome.probabilities[split], strict=True)
            ),
        )
        self.folder.say(f"finished, keeping epoch {outcome.epoch}" if outcome.epoch else "finished")
        self._settle("finished", scores=outcome.scores, epoch=outcome.epoch)

    def fail(self, error: BaseException) -> None:
        self.folder.say(f"failed:\n{''.join(traceback.format_exception(error)).rstrip()}")
        self._settle("failed", cause=cause_of(error))

    def _settle(self, status: str, **results: object) -> None:
        """The record goes last: until it says so, the run has no result."""
        append_event(self.folder.events, status)
        self.record |= {"status": status, "ended": time.time(), "job": self._job.id, **results}
        self.folder.write(self.record | {"checksums": self.folder.checksums(self.record)})
        if status == "finished":
            self.folder.checkpoint.unlink(missing_ok=True)
            if self.folder is not self._home:
                self._home.adopt_retraining()
                self._home.discard_retraining()
        self.release()


def claim_runs(job: Job, runs: Sequence[PlannedRun], monitor: Monitor) -> Iterator[list[Claim]]:
    """The unsettled runs, in as few groups as can be. One that another job's worker holds is waited for."""
    while runs := [run for run in runs if run.id in monitor.wanted]:
        claims, busy = [], []
        for run in runs:
            folder = RunFolder(job.store, run.id)
            folder.path.mkdir(exist_ok=True)
            if not (held := try_lock(folder.lock)):
                busy.append(run)
            elif (claim := Claim(job, run, folder, held)).record["status"] in SETTLED:
                claim.release()
            else:
                claims.append(claim)
        try:
            if claims:
                yield claims
            elif busy:
                time.sleep(0.25)
        finally:
            for claim in claims:
                claim.release()
        runs = busy
