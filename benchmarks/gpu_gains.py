"""What CUDA graphs and FFT filters gain over the plain way. Either should stay only where it gains."""

import math
import time
from collections.abc import Callable
from unittest import mock

import numpy as np
import torch
from scipy.signal import butter
from torchaudio.functional import lfilter

from benchmarks.bench import report
from genre_engine import SAMPLE_RATE, graphs
from genre_engine.augment.filters import butterworth
from genre_engine.compute import Compute
from genre_engine.spec.encoders import SampleCnn
from genre_engine.training.epochs import train_epoch
from genre_engine.training.learner import Learner
from genre_engine.training.table import FeatureTable, Part
from genretui import api

VIEWS, WIDTH, GENRES, HEADS, FILTERED_CLIPS, REPEATS = 8, 512, 10, 8, 64, 3


def _seconds(work: Callable[[], object], compute: Compute) -> float:
    """The quickest of a few calls, after one that warms up."""
    seconds = []
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        work()
        torch.ones(1, device=compute.device).item()
        seconds.append(time.perf_counter() - began)
    return min(seconds[1:])


def _report(name: str, ours: float, plain: float) -> None:
    report(name, f"{1000 * ours:.1f} ms against {1000 * plain:.1f} ms, {plain / ours:.1f}×")


def _graphs(compute: Compute) -> None:
    tracks = 10 if compute.on_cpu else 443  # the CPU only rehearses
    part = Part(np.arange(tracks * VIEWS), np.full(tracks, VIEWS), np.arange(tracks) % GENRES)
    table = FeatureTable(torch.randn(tracks * VIEWS, WIDTH, device=compute.device), compute.device, GENRES)
    spec = api.plan(api.load_preset("demo", ["head={kind='mlp'}"])).runs[0].spec
    learners = [Learner(spec, table, dict.fromkeys(("train", "valid"), part)) for _ in range(HEADS)]
    replayed = _seconds(lambda: list(train_epoch(learners, table, compute)), compute)
    with mock.patch.object(graphs, "_FEWEST_STEPS", math.inf):
        eager = _seconds(lambda: list(train_epoch(learners, table, compute)), compute)
    _report(f"an epoch of {HEADS} MLP heads, with and without CUDA graphs", replayed, eager)


def _filters(compute: Compute) -> None:
    audio = 0.1 * torch.randn(FILTERED_CLIPS, SampleCnn.clip_samples, device=compute.device)
    hertz = torch.linspace(200, 1200, FILTERED_CLIPS)[:, None]
    coefficients = np.array([butter(2, hz, "highpass", fs=SAMPLE_RATE) for (hz,) in hertz.tolist()], np.float32)
    numerators, denominators = torch.from_numpy(coefficients).to(compute.device).unbind(1)
    by_fft = _seconds(lambda: butterworth(audio, 2, hertz), compute)
    recursive = _seconds(lambda: lfilter(audio, denominators, numerators), compute)
    _report(f"a high-pass on {FILTERED_CLIPS} clips, by FFT and by torchaudio's lfilter", by_fft, recursive)


def report_gains(device: str) -> None:
    compute = Compute(device, 1)
    _graphs(compute)
    _filters(compute)
