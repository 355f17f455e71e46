"""A worker's second thread: it publishes progress, logs telemetry, and notices a stop."""

import contextlib
import copy
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import NoReturn

import psutil

from genre_engine.errors import cause_of
from genretui.jobs.cards import Card
from genretui.jobs.queue import Job, Worker, WorkerState
from genretui.jobs.tasks import Task
from genretui.store.lines import append_event, log_line

_PUBLISH_SECONDS, _TELEMETRY_SECONDS = 0.2, 1.0
# After a stop, the time that the work has to reach a checkpoint. Every write is atomic, so ending is safe.
_GRACE_SECONDS = 5.0
# Slurm's default is to kill a job 30 s after SIGTERM.
_INTERRUPTED_GRACE_SECONDS = 15.0


class Monitor:
    def __init__(
        self, job: Job, worker: Worker, alive_fd: int, leave: Callable[[], NoReturn] = lambda: os._exit(0)
    ) -> None:
        self._job = Job(job.store, job.id)  # its own, since a Job remembers how far it has read
        self._worker, self._alive_fd = worker, alive_fd
        self.state = WorkerState(pid=os.getpid())
        self.card: Card | None = None
        self.clips = 0  # through the encoder or a head
        self.is_interrupted = False
        self._wanted = self._job.wanted()
        self._leave, self._leaving = leave, threading.Lock()
        self._published, self._publishing = WorkerState(), threading.Lock()
        self._sampled = time.monotonic(), 0
        self._task_began = 0.0, 0.0, 0.0  # the clock, and its stage's done and seconds
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def wanted(self) -> frozenset[str]:
        """The runs to work on. One that leaves this is checkpointed and released."""
        return frozenset() if self.is_interrupted else self._wanted

    def interrupt(self) -> None:
        """Let go of every run as for a stop, though the job still wants them."""
        self.is_interrupted = True

    def leave(self) -> NoReturn:
        """End with work left. Both threads may come here, and the first one ends the process."""
        self._leaving.acquire()
        self._leave()

    def say(self, text: str) -> None:
        """Into the worker's log, which is its standard output."""
        print(log_line(text).encode(errors="backslashreplace").decode(), flush=True)

    def die(self, error: BaseException) -> NoReturn:
        """End at once. The unfinished runs show as lost, with this cause."""
        Worker.leave_last_words(self._alive_fd, cause_of(error))
        with contextlib.suppress(OSError):
            self.say("".join(traceback.format_exception(error)))
        os._exit(1)

    @contextlib.contextmanager
    def working_on(self, task: Task) -> Iterator[None]:
        stage = self.state.stages[task.stage]
        self._task_began = time.monotonic(), stage.done, stage.seconds
        self.state.stage, self.state.serving = task.stage, [run.id for run in task.runs]
        yield
        if not self.is_interrupted:
            self.advance(task.size)

    def advance(self, done: float) -> None:
        """How much of the current task is done, in its stage's unit."""
        clock, done_before, seconds_before = self._task_began
        stage = self.state.stages[self.state.stage]
        stage.done = max(stage.done, done_before + done)
        stage.seconds = seconds_before + time.monotonic() - clock

    def publish(self) -> None:
        with self._publishing:
            state = copy.deepcopy(self.state)
            if state != self._published:
                self._worker.write_state(state)
                self._published = state

    def _watch(self) -> None:
        psutil.cpu_percent()
        stopped_at = None
        try:
            while True:
                self._wanted = self._job.wanted()
                if not self.wanted:
                    stopped_at = stopped_at or time.monotonic()
                    if time.monotonic() - stopped_at > (_INTERRUPTED_GRACE_SECONDS if self._wanted else _GRACE_SECONDS):
                        self.leave()
                self.publish()
                if self.state.slot and time.monotonic() - self._sampled[0] >= _TELEMETRY_SECONDS:
                    self._sample()
                time.sleep(_PUBLISH_SECONDS)
        except Exception as error:
            self.die(error)

    def _sample(self) -> None:
        (then, clips_then), self._sampled = self._sampled, (time.monotonic(), self.clips)
        memory = psutil.virtual_memory()
        append_event(
            self._worker.events,
            "telemetry",
            stage=self.state.stage,
            clips_per_second=round((self._sampled[1] - clips_then) / (self._sampled[0] - then), 1),
            cpu_percent=psutil.cpu_percent(),
            ram_bytes=memory.total - memory.available,
            ram_total_bytes=memory.total,
            worker_ram_bytes=psutil.Process().memory_info().rss,
            **({"gpu": self.card.reading()} if self.card else {}),
        )
