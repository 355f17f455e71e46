"""Taking turns: one worker to a card, or one at a time on the CPU, across all of a user's stores."""

import socket
from dataclasses import dataclass
from pathlib import Path

from genre_engine.errors import InputError
from genretui.jobs.cards import Card, visible_cards
from genretui.jobs.queue import Job, Worker, queued_jobs
from genretui.store.locks import Lock, try_lock
from genretui.store.personal import state_folder
from genretui.text import gigabytes

CPU = "cpu"
# An estimate that is above this share of a GPU is cut to it, since the driver and a display keep the rest.
_MOST_OF_A_GPU = 0.9


@dataclass(frozen=True)
class Slot:
    card: Card | None
    lock: Lock


def slot_file(slot: str) -> Path:
    folder = state_folder() / "slots"
    folder.mkdir(parents=True, exist_ok=True)
    # A home folder may be shared between machines.
    return folder / (f"{CPU}-{socket.gethostname()}" if slot == CPU else slot.replace("/", "-"))


class Turn:
    """One worker's place in the queue."""

    def __init__(self, job: Job, worker: Worker) -> None:
        self._job, self._rank = job, (worker.number, job.id)
        self._cards = [card for card in visible_cards() if card.uuid in job.gpus] if job.gpus else []
        if job.gpus and not self._cards:
            raise InputError("the GPUs for which it was queued are gone; see `genretui doctor`")
        self._others: dict[str, Job] = {}
        self.eligible = [card.uuid for card in self._cards] or [CPU]

    def _promised(self) -> dict[str, str]:
        """The slots that a worker ahead in this store waits for, with its experiment.

        Every job's first worker is ahead of any job's second.
        """
        promised: dict[str, str] = {}
        for listed in queued_jobs(self._job.store):
            job = self._others.setdefault(listed.id, listed)
            for worker in () if job.slurm_workers else job.workers:
                if (worker.number, job.id) < self._rank and worker.is_alive():
                    state = worker.state()
                    if not state.slot:
                        promised |= dict.fromkeys(state.eligible or self.eligible, job.experiment)
        return promised

    def _needed_on(self, card: Card) -> int:
        total = card.total_bytes()
        return min(self._job.gpu_bytes, int(_MOST_OF_A_GPU * total)) if total else self._job.gpu_bytes

    def take(self) -> Slot | str:
        """A slot, or what the worker waits for."""
        free = {card: card.free_bytes() for card in self._cards if not card.is_taken()}
        if self._cards and not free:
            return "a GPU, since each is in exclusive compute mode and has a process"
        roomy = [card for card, room in free.items() if room is None or room >= self._needed_on(card)]
        if self._cards and not roomy:
            best = max(free, key=lambda card: free[card] or 0)
            return f"a GPU with {gigabytes(self._needed_on(best))} free; the most now is {gigabytes(free[best] or 0)}"
        roomy.sort(key=lambda card: (card.processes() > 0, -(free[card] or 0)))
        promised, ahead = self._promised(), ""
        candidates: list[Card | None] = list(roomy) or [None]
        for card in candidates:
            name = card.uuid if card else CPU
            if name in promised:
                ahead = promised[name]
            elif held := try_lock(slot_file(name)):
                return Slot(card, held)
        device = "a GPU" if self._cards else "the CPU"
        return f"{device}, after {ahead}" if ahead else f"{device}, which another of your experiments is using"
