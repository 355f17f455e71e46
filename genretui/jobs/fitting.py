"""Training a group of claimed runs to the end, with checkpoints and an ear for stops."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from genre_engine.compute import Compute
from genre_engine.datasets.tracks import Dataset
from genre_engine.errors import InputError, cause_of
from genre_engine.files import write_atomic
from genre_engine.gpu_errors import is_fatal_to_cuda
from genre_engine.spec.heads import Svm
from genre_engine.spec.run import RunSpec
from genre_engine.training.contrastive import Pretraining
from genre_engine.training.end_to_end import EndToEnd
from genre_engine.training.epochs import kept_model, train_epoch
from genre_engine.training.features import Features
from genre_engine.training.learner import Learner
from genre_engine.training.outcome import NotFinite, Outcome
from genre_engine.training.svm_fit import fit_and_score_svm
from genre_engine.training.table import FeatureTable, Parts
from genre_engine.training.trainee import DamagedCheckpoint, Epoch, Trainee
from genretui.jobs.claims import Claim
from genretui.jobs.monitor import Monitor
from genretui.jobs.teams import Team

# An epoch can take less time than writing its checkpoint, so a kill may cost this much.
_CHECKPOINT_SECONDS = 5.0


class Unwanted(Exception):
    """Every run that a task is for has been stopped."""


def fit_heads(
    claims: Sequence[Claim],
    dataset: Dataset,
    table: FeatureTable,
    parts: Sequence[Parts],
    compute: Compute,
    monitor: Monitor,
) -> None:
    """On a frozen encoder's features."""
    if isinstance(claims[0].run.spec.head, Svm):
        wanted = (pair for pair in zip(claims, parts, strict=True) if pair[0].run.id in monitor.wanted)
        fitted = compute.map(
            lambda pair: (pair[0], fit_and_score_svm(pair[0].run.spec, table, pair[1])), wanted, on_host=True
        )
        for done, (claim, outcome) in enumerate(fitted, 1):
            claim.finish(outcome, dataset)
            monitor.advance(done)
        return

    def epochs(learners: list[Learner]) -> Iterable[tuple[Learner, Epoch | NotFinite]]:
        monitor.clips += sum(len(learner.parts["train"].rows) for learner in learners)
        return train_epoch(learners, table, compute)

    parts_of = {claim.run.spec.network: own for claim, own in zip(claims, parts, strict=True)}
    active = _resumed(claims, lambda spec: Learner(spec, table, parts_of[spec]))
    _train(active, epochs, lambda learner: kept_model(learner, table).outcome, dataset, monitor)


def fit_whole(claims: Sequence[Claim], dataset: Dataset, features: Features, monitor: Monitor, team: Team) -> None:
    """With the encoder. A stop within an epoch goes back to its start, if the checkpoint is of that."""
    active: dict[Pretraining | EndToEnd, list[Claim]] = {}

    def tick(clips: int) -> None:
        monitor.clips += clips
        monitor.advance(sum(one.progress * len(own) for one, own in active.items()))
        is_unwanted = not any(claim.run.id in monitor.wanted for claim in claims)
        if is_unwanted and team.size == 1 and all(one.is_saved for one in active):
            raise Unwanted

    def epochs(trainees: list[Pretraining | EndToEnd]) -> Iterator[tuple[Pretraining | EndToEnd, Epoch | NotFinite]]:
        for trainee in trainees:
            if isinstance(trainee, Pretraining):
                team.before_epoch(trainee)
            yield trainee, trainee.train_epoch()

    def outcomes(trainee: Pretraining | EndToEnd) -> Callable[[RunSpec], Outcome]:
        return trainee.kept_model().outcome if isinstance(trainee, EndToEnd) else lambda _: trainee.outcome()

    kind, is_whole = Pretraining if claims[0].run.spec.is_pretraining else EndToEnd, False
    try:
        with features.compute.all_cores():
            active |= _resumed(claims, lambda spec: kind(spec, dataset, features, tick))
            _train(active, epochs, outcomes, dataset, monitor)
        is_whole = True
    except RuntimeError as error:
        if team.size == 1 or is_fatal_to_cuda(error):
            raise
        monitor.say(f"the workers were parted, so this one goes on alone from its checkpoint: {cause_of(error)}")
    finally:
        for trainee in active:
            trainee.pause()
            if isinstance(trainee, Pretraining):
                team.disband(trainee, between_epochs=is_whole)
    if not is_whole:
        team.is_open = False
        fit_whole(claims, dataset, features, monitor, team)


def _resumed[T: Trainee](claims: Sequence[Claim], make: Callable[[RunSpec], T]) -> dict[T, list[Claim]]:
    """Runs with one network share its training, if they were left at the same point."""
    alike: dict[tuple[RunSpec, bytes], list[Claim]] = {}
    for claim in claims:
        saved = claim.folder.checkpoint.read_bytes() if claim.folder.checkpoint.exists() else b""
        alike.setdefault((claim.run.spec.network, saved), []).append(claim)
    active = {}
    for (spec, saved), own in alike.items():
        active[trainee := make(spec)] = own
        if not saved:
            continue
        try:
            trainee.restore(saved)
            news = f"resuming after epoch {trainee.schedule.epoch}"
        except DamagedCheckpoint as error:
            news = f"the checkpoint is damaged ({error}), so the training starts again"
        for claim in own:
            claim.folder.say(news)
    return active


def _train[T: Trainee](
    active: dict[T, list[Claim]],
    epochs: Callable[[list[T]], Iterable[tuple[T, Epoch | NotFinite]]],
    outcomes: Callable[[T], Callable[[RunSpec], Outcome]],
    dataset: Dataset,
    monitor: Monitor,
) -> None:
    """Each run ends finished, failed, or released because it was stopped."""
    count, saved_at = sum(map(len, active.values())), time.monotonic()
    while active := {one: own for one, claims in active.items() if (own := [c for c in claims if c.is_open])}:
        monitor.advance(count - sum((1 - one.progress) * len(own) for one, own in active.items()))
        is_due = time.monotonic() - saved_at > _CHECKPOINT_SECONDS
        for trainee, own in active.items():
            stopped = [claim for claim in own if claim.run.id not in monitor.wanted and not trainee.done]
            if is_due or stopped:
                checkpoint = trainee.checkpoint()
                for claim in own:
                    write_atomic(claim.folder.checkpoint, checkpoint, durable=claim in stopped)
            for claim in stopped:
                claim.folder.say(f"stopped after epoch {trainee.schedule.epoch}")
                claim.release()
            if trainee.done:
                _finish(own, outcomes(trainee), dataset)
        saved_at = time.monotonic() if is_due else saved_at
        for trainee, epoch in epochs([one for one, own in active.items() if any(claim.is_open for claim in own)]):
            for claim in (claim for claim in active[trainee] if claim.is_open):
                if isinstance(epoch, NotFinite):
                    claim.fail(epoch)
                else:
                    claim.log_epoch(epoch)


def _finish(claims: Sequence[Claim], outcome: Callable[[RunSpec], Outcome], dataset: Dataset) -> None:
    for claim in claims:
        try:
            claim.finish(outcome(claim.run.spec), dataset)
        except InputError as error:
            claim.fail(error)
