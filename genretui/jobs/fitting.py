"""Training a group of claimed runs to the end, with checkpoints and an ear for stops."""

import contextlib
import time
from collections.abc import Sequence

from safetensors import SafetensorError

from genre_engine.compute import Compute
from genre_engine.datasets.tracks import Dataset
from genre_engine.files import write_atomic
from genre_engine.spec.heads import Svm
from genre_engine.training.epochs import score_learner, train_epoch
from genre_engine.training.learner import Learner
from genre_engine.training.outcome import NotFinite
from genre_engine.training.table import FeatureTable, Parts
from genretui.jobs.claims import Claim
from genretui.jobs.monitor import Monitor

# A head's epoch can take less time than writing its checkpoint, so a kill may cost this much. A stop costs none.
_CHECKPOINT_SECONDS = 5.0


def fit_group(
    claims: Sequence[Claim],
    dataset: Dataset,
    table: FeatureTable,
    parts: Sequence[Parts],
    compute: Compute,
    monitor: Monitor,
) -> None:
    """Each run ends finished, failed on a loss that is not finite, or released because it was stopped."""
    if isinstance(claims[0].run.spec.head, Svm):
        from genre_engine.training.svm_fit import fit_and_score_svm  # scikit-learn takes a second to import

        wanted = (pair for pair in zip(claims, parts, strict=True) if pair[0].run.id in monitor.wanted)
        fitted = compute.map(lambda pair: (pair[0], fit_and_score_svm(pair[0].run.spec, table, pair[1])), wanted)
        for done, (claim, outcome) in enumerate(fitted, 1):
            claim.finish(outcome, dataset)
            monitor.advance(done)
        return

    active = {_resumed(claim, table, part): claim for claim, part in zip(claims, parts, strict=True)}
    saved_at = time.monotonic()
    while active:
        is_due = time.monotonic() - saved_at > _CHECKPOINT_SECONDS
        for learner, claim in active.items():
            if learner.done:
                claim.finish(score_learner(learner, table), dataset)
            elif claim.run.id not in monitor.wanted:
                write_atomic(claim.folder.checkpoint, learner.checkpoint())
                claim.folder.say(f"stopped after epoch {learner.schedule.epoch}")
                claim.release()
            elif is_due:
                write_atomic(claim.folder.checkpoint, learner.checkpoint(), durable=False)
        saved_at = time.monotonic() if is_due else saved_at
        for learner, epoch in train_epoch([one for one in active if active[one].is_open], table, compute):
            if isinstance(epoch, NotFinite):
                active[learner].fail(epoch)
            else:
                active[learner].log_epoch(epoch)
            monitor.clips += len(learner.parts["train"].rows)
        active = {learner: claim for learner, claim in active.items() if claim.is_open}
        monitor.advance(len(claims) - sum(1 - learner.progress for learner in active))


def _resumed(claim: Claim, table: FeatureTable, parts: Parts) -> Learner:
    learner = Learner(claim.run.spec, table, parts)
    with contextlib.suppress(FileNotFoundError, SafetensorError):
        learner.restore(claim.folder.checkpoint.read_bytes())
        claim.folder.say(f"resuming after epoch {learner.schedule.epoch}")
    return learner
