"""Pre-training on several cards: a job's idle workers join the one that has the task, between its epochs.

An idle worker puts up an offer, which is a locked file. The leader takes it by renaming it, so an offer is either
taken or withdrawn and never both. Only the leader writes to the run's folder.
"""

import contextlib
import json
import os
import socket
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed

from genre_engine import ranks
from genre_engine.files import write_atomic
from genre_engine.training.contrastive import Pretraining
from genretui.jobs.queue import Job
from genretui.store.locks import is_held, lock

# The longest wait for another rank. The leader's k-NN score is the longest thing that any does alone.
_PATIENCE = timedelta(minutes=10)
_CALL_SECONDS = 30
_INTERFACES = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")


def _offers(job: Job) -> Path:
    """Ranks meet on the loopback, unless the user names an interface for both libraries.

    They must then share a machine. Under Slurm they must share a job too, since a job's cgroup hides other GPUs.
    """
    is_wide = "lo" not in [os.environ.setdefault(name, "lo") for name in _INTERFACES]
    place = os.environ["SLURM_JOB_ID"] if job.slurm_workers else socket.gethostname()
    return job.path / f"offers-{'all' if is_wide else place}"


def _join(trainee: Pretraining, meeting: str, rank: int, size: int) -> None:
    backend = "cpu:gloo,cuda:nccl" if trainee.device.type == "cuda" else "gloo"
    store = distributed.FileStore(meeting, size)  # type: ignore[attr-defined]
    store.set_timeout(_PATIENCE)
    distributed.init_process_group(backend, timeout=_PATIENCE, world_size=size, rank=rank, store=store)
    trainee.share()


def _part(trainee: Pretraining) -> None:
    if ranks.is_shared():
        distributed.destroy_process_group()
        trainee.share()


def _goes_on(word: bool = False) -> bool:
    """The leader's word. It goes by the host, where a rank's death is noticed at once."""
    flag = torch.tensor(word, dtype=torch.uint8)
    distributed.broadcast(flag, 0)
    return bool(flag)


class Team:
    """The leader's side."""

    def __init__(self, job: Job, run_id: str, say: Callable[[str], None]) -> None:
        self._folder, self._run_id, self._say = _offers(job), run_id, say
        self.size, self.is_open = 1, True
        self._has_left_out = False

    def _standing_offers(self, trainee: Pretraining) -> list[Path]:
        """Of the workers whose GPUs can train in the leader's precision, which every rank then takes."""
        offers = [offer for offer in self._folder.glob("*.offer") if is_held(offer)]
        able = [offer for offer in offers if trainee.precision in offer.stem.split("-")]
        if len(able) < len(offers) and not self._has_left_out:
            self._has_left_out = True
            self._say(f"a GPU without {trainee.precision} is left out; set train.precision=fp16 to use it too")
        return able

    def before_epoch(self, trainee: Pretraining) -> None:
        if self.is_open and self.size < min(trainee.views) and self._standing_offers(trainee):
            if members := self.size - 1:
                expected = members + len(self._standing_offers(trainee))
                self.disband(trainee)
                deadline = time.monotonic() + 2
                while len(self._standing_offers(trainee)) < expected and time.monotonic() < deadline:
                    time.sleep(0.02)
            self._form(trainee)
        if self.size > 1:
            _goes_on(True)

    def _form(self, trainee: Pretraining) -> None:
        calls = []
        for offer in self._standing_offers(trainee)[: min(trainee.views) - 1]:
            with contextlib.suppress(FileNotFoundError):
                calls.append(offer.rename(offer.with_suffix(".call")))
        if calls:
            self.size, meeting = 1 + len(calls), str(calls[0].with_suffix(".meeting"))
            for rank, call in enumerate(calls, 1):
                write_atomic(call, json.dumps([self._run_id, meeting, rank, self.size]), durable=False)
            _join(trainee, meeting, 0, self.size)
            self._say(f"pre-training on {self.size} workers from epoch {trainee.schedule.epoch + 1}")

    def disband(self, trainee: Pretraining, *, between_epochs: bool = True) -> None:
        if ranks.is_shared() and between_epochs:
            with contextlib.suppress(RuntimeError):  # a rank that has died needs no word
                _goes_on(False)
        _part(trainee)
        self.size = 1


def assist(job: Job, seconds: float, precisions: Sequence[str], trainee_for: Callable[[str], Pretraining]) -> None:
    """Be on offer for this long. If a leader takes that up, train with it until it says so."""
    offer = _offers(job) / f"{os.getpid()}-{time.time_ns()}-{'-'.join(precisions)}.offer"
    offer.parent.mkdir(exist_ok=True)
    with lock(offer), contextlib.suppress(FileNotFoundError):
        time.sleep(seconds)
        offer.unlink()
        return
    call, deadline = offer.with_suffix(".call"), time.monotonic() + _CALL_SECONDS
    while not call.read_bytes() and time.monotonic() < deadline:
        time.sleep(0.02)
    run_id, *place = json.loads(call.read_bytes())
    call.unlink()
    trainee = trainee_for(run_id)
    try:
        with trainee.features.compute.all_cores():
            _join(trainee, *place)
            while _goes_on():
                trainee.train_loss()
                trainee.schedule.epoch += 1
    finally:
        _part(trainee)
