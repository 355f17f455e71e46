"""What Slurm says of a store's jobs: one squeue for them all, whose answer every viewer of the store shares."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from genre_engine.files import write_atomic
from genretui.jobs.slurm.commands import SlurmError, slurm
from genretui.store.layout import Store

_FRESH_SECONDS, _RETRY_SECONDS = 10, 30
UNLISTED, UNKNOWN = "UNLISTED", "UNKNOWN"
_ENDINGS = {
    "COMPLETED": "ended",
    "CANCELLED": "was cancelled",
    "FAILED": "failed",
    "TIMEOUT": "reached its time limit",
    "DEADLINE": "reached its deadline",
    "PREEMPTED": "was pre-empted",
    "OUT_OF_MEMORY": "ran out of memory (raise slurm.memory)",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "had a node that did not boot",
}


class Report(NamedTuple):
    state: str  # Slurm's word, UNLISTED when Slurm does not know the job, or UNKNOWN when it cannot be asked
    id: str = ""
    reason: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDINGS

    @property
    def ending(self) -> str:
        return f"Slurm job {self.id} {_ENDINGS[self.state]}" if self.has_ended else "Slurm no longer lists its job"

    @property
    def waiting_for(self) -> str:
        if self.state == UNKNOWN:
            return f"word from Slurm ({self.reason})"
        why = self.reason if self.state == "PENDING" and self.reason != "None" else self.state.lower()
        return f"Slurm (job {self.id}: {why})"


class _Answer(NamedTuple):
    asked: float
    reports: Mapping[str, Report]  # by the jobs' names, which unlike their ids no other job ever has

    def settles(self, name: str) -> bool:
        if not (report := self.reports.get(name)):
            return False
        has_failed = any(one.state == UNKNOWN for one in self.reports.values())
        return report.has_ended or abs(time.time() - self.asked) < (_RETRY_SECONDS if has_failed else _FRESH_SECONDS)


# For a store that this process cannot write to.
_unsaved: dict[Store, _Answer] = {}
_asking = threading.Lock()


def _recalled(store: Store) -> _Answer:
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        asked, reports = json.loads(store.slurm_answer.read_bytes())
        return _unsaved.get(store) or _Answer(float(asked), {name: Report(*one) for name, one in reports.items()})
    return _unsaved.get(store, _Answer(0, {}))


def _keep(store: Store, answer: _Answer) -> None:
    _unsaved[store] = answer
    with contextlib.suppress(OSError):
        write_atomic(store.slurm_answer, json.dumps(answer), durable=False)
        del _unsaved[store]


def _ask(owners: Mapping[str, int], earlier: Mapping[str, Report]) -> dict[str, Report]:
    # Slurm forgets a job minutes after its end, and with it the cause.
    ended = {name: earlier[name] for name in owners if name in earlier and earlier[name].has_ended}
    users = ",".join(map(str, set(owners.values())))
    try:
        # Naming the users spares the controller from sending every job of the cluster.
        lines = slurm("squeue", "--all", "--states=all", "--noheader", f"--user={users}", "--format=%j|%T|%i|%r")
    except SlurmError as error:
        unlisted = {name: report for name, report in earlier.items() if report.state == UNLISTED}
        return dict.fromkeys(owners, Report(UNKNOWN, reason=str(error))) | unlisted | ended
    listed = {row[0]: Report(*row[1:]) for line in lines if len(row := line.split("|", 3)) == 4 and row[0] in owners}
    return dict.fromkeys(owners, Report(UNLISTED)) | ended | listed


def report_on(store: Store, name: str, owners: Callable[[], Mapping[str, int]]) -> Report:
    """`owners` gives the user of each Slurm job in the store's queue, by the job's name."""
    with _asking:
        if not (answer := _recalled(store)).settles(name):
            reports = _ask(owners(), answer.reports)
            _keep(store, answer := _Answer(time.time(), reports))
    return answer.reports[name]


def expire_reports(store: Store) -> None:
    """Have the next reader ask again, as one must who decides what to submit."""
    if (answer := _recalled(store)).reports:
        _keep(store, answer._replace(asked=0))
