"""The script that a careful researcher would write, as the peer that genretui is timed against.

Audio is already in memory. SampleCNN is plain eager fp32 `nn.Conv1d` at its best batch size. Validation and test
features are computed once, and training features once for each augmentation cell. Heads train one after another.
It runs in a process of its own, with torch's default threads.
"""

import copy
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import torch
from torch import nn

from benchmarks.peers.effects import PLAIN
from benchmarks.peers.heads import network
from genre_engine.audio.cache import audio_of
from genre_engine.augment.batch import augment
from genre_engine.augment.draws import draw_steps
from genre_engine.datasets.tracks import Dataset
from genre_engine.encoders.samplecnn import SampleCNN
from genre_engine.spec.augments import Clmr
from genre_engine.spec.encoders import SampleCnn
from genre_engine.training.contrastive import nt_xent
from genretui import api

CLIP = SampleCnn.clip_samples
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def apart(function: Callable, *arguments: object):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _encoder() -> SampleCNN:
    model = SampleCNN()
    model.randomize()
    return model.to(DEVICE)


@torch.inference_mode()
def _encode(model: nn.Module, clips: Sequence[np.ndarray], batch: int) -> torch.Tensor:
    parts = (torch.from_numpy(np.stack(clips[at : at + batch])).to(DEVICE) for at in range(0, len(clips), batch))
    return torch.cat([model(part) for part in parts]).cpu()


def _best_batch(model: nn.Module, clips: Sequence[np.ndarray]) -> int:
    def seconds(batch: int) -> float:
        sample = clips[: max(32, 2 * batch)]
        _encode(model, sample[:batch], batch)
        began = time.perf_counter()
        _encode(model, sample, batch)
        return (time.perf_counter() - began) / len(sample)

    return min((1, 2, 4, 8, 16) if DEVICE == "cpu" else (16, 32, 64, 128), key=seconds)


def time_encoder(clips: np.ndarray) -> tuple[np.ndarray, float, int]:
    """The features, clips a second, and the best batch size."""
    model = _encoder()
    batch, began = _best_batch(model, clips), time.perf_counter()
    return _encode(model, clips, batch).numpy(), len(clips) / (time.perf_counter() - began), batch


def _heads() -> list[nn.Module]:
    return [network(kind, 512, 10) for kind in ("linear", "mlp", "residual")]


def _fit(head: nn.Module, train: tuple, valid: tuple) -> int:
    """Returns its epochs."""
    mean, deviation = train[0].mean(0), train[0].std(0).clamp_min(1e-6)
    (x, y), (valid_x, valid_y) = ((((f - mean) / deviation).to(DEVICE), t.to(DEVICE)) for f, t in (train, valid))
    optimizer = torch.optim.Adam(head.to(DEVICE).parameters(), 1e-3, weight_decay=1e-6)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=4)
    lowest, stalled, best = float("inf"), 0, head.state_dict()
    for epoch in range(1, 201):  # noqa: B007
        head.train()
        for batch in torch.randperm(len(x), device=DEVICE).split(48):
            optimizer.zero_grad()
            nn.functional.cross_entropy(head(x[batch]), y[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            loss = nn.functional.cross_entropy(head.eval()(valid_x), valid_y).item()
        schedule.step(loss)
        stalled += 1
        if loss < lowest:
            lowest, stalled, best = loss, 0, copy.deepcopy(head.state_dict())
        if stalled == 10:
            break
    head.load_state_dict(best)
    return epoch


def _dataset(data: str) -> Dataset:
    return api.plan(api.load_preset("augmentation-study", [data, "encoder.weights=random"])).datasets[0]


def time_study(data: str, views: int, cells: int) -> tuple[dict[str, float], float]:
    """Seconds for the validation clips and a few cells, scaled to the whole study; and a head's mean epochs."""
    dataset, rng, model = _dataset(data), np.random.default_rng(0), _encoder()
    audio = {track: (whole := audio_of(track)).clip(0, len(whole)) for track in dataset.tracks}

    def labelled(clips: list[tuple[np.ndarray, str]]) -> tuple[torch.Tensor, torch.Tensor]:
        features = _encode(model, [clip for clip, _ in clips], batch).clone()
        return features, torch.tensor([dataset.genres.index(genre) for _, genre in clips])

    def chunks(split: str) -> list[tuple[np.ndarray, str]]:
        starts = ((t, at) for t in dataset.part(split) for at in range(0, len(audio[t]) - CLIP + 1, CLIP))
        return [(audio[track][at : at + CLIP], track.genre) for track, at in starts]

    batch, began = _best_batch(model, [clip for clip, _ in chunks("valid")]), time.perf_counter()
    valid = labelled(chunks("valid"))
    scored = len(valid[0]) + len(chunks("test"))
    seconds = {"scored clips": (time.perf_counter() - began) * scored / len(valid[0]), "cells": 0.0, "heads": 0.0}
    for head in _heads():  # first uses load code, which must not be multiplied
        _fit(head, (valid[0][:96], valid[1][:96]), valid)
    effects, epochs = [PLAIN[kind] for kind in ("distortion", "compression", "radio")], []
    for effect in effects:
        began, clips = time.perf_counter(), []
        for track in dataset.part("train"):
            for at in rng.integers(len(audio[track]) - CLIP, size=views):
                clip = audio[track][at : at + CLIP]
                clips.append((effect(clip) if rng.random() < 0.5 else clip, track.genre))
        train = labelled(clips)
        seconds["cells"] += (time.perf_counter() - began) * cells / len(effects)
        began = time.perf_counter()
        epochs += [_fit(head, train, valid) for head in _heads()]
        seconds["heads"] += (time.perf_counter() - began) * cells / len(effects)
    return seconds, float(np.mean(epochs))


class _Views(torch.utils.data.Dataset):
    """Two crops of a track after CLMR's chain. The effects are genretui's, which outrun their peers on a CPU."""

    def __init__(self, audio: list[np.ndarray]) -> None:
        self.audio = audio

    def __len__(self) -> int:
        return 10**6

    def __getitem__(self, index: int) -> torch.Tensor:
        track = self.audio[index % len(self.audio)]
        crops = (track[at : at + CLIP] for at in np.random.default_rng(index).integers(len(track) - CLIP, size=2))
        views = [augment(torch.from_numpy(x)[None], [draw_steps(Clmr(p=1), v, "", index)]) for v, x in enumerate(crops)]
        return torch.cat(views)


def time_pretraining(data: str, batch: int, workers: int) -> dict[str, float]:
    """Clips a second, by precision. Its loader never pauses for an epoch's end."""
    audio = [(whole := audio_of(track)).clip(0, len(whole)) for track in _dataset(data).part("train")]
    options = {"num_workers": workers, "pin_memory": True, "multiprocessing_context": "fork"}
    loader, rates = iter(torch.utils.data.DataLoader(_Views(audio), batch, **options)), {}
    model = nn.Sequential(_encoder(), nn.Linear(512, 512, False), nn.ReLU(), nn.Linear(512, 128, False)).to(DEVICE)
    optimizer = torch.optim.Adam(model.train().parameters(), 3e-4)

    def steps(count: int, precision: str) -> float:
        began = time.perf_counter()
        for _ in range(count):
            with torch.autocast(DEVICE, torch.bfloat16, precision == "bf16"):
                loss = nt_xent(model(next(loader).to(DEVICE, non_blocking=True).flatten(0, 1)), 0.5)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()
        return time.perf_counter() - began

    for precision in ("fp32", "bf16"):
        steps(3 * workers, precision)  # also empties the loader's queue
        rates[precision] = 2 * batch * 6 * workers / steps(6 * workers, precision)
    return rates
