"""The data sets that the cases share. Each is made when it is first asked for."""

import itertools
import shutil
import statistics
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import soundfile
import soxr

from genre_engine import SAMPLE_RATE
from genre_engine.audio.cache import audio_of
from genre_engine.audio.survey import survey
from genre_engine.audio.synthesis import STYLES, synthesize
from genre_engine.datasets import list_dataset
from genre_engine.datasets.tracks import Track
from genre_engine.spec.base import Table
from genre_engine.spec.datasets import Demo, Folder
from genre_engine.spec.run import RunSpec
from genretui import api
from genretui.jobs.launch import default_threads

T = TypeVar("T")
DEMO, GTZAN, TEN_TIMES, FMA = "demo", "GTZAN", "10 × GTZAN", "FMA's mp3s"
LONG, MANY_GENRES, TWO_GENRES, MANY_CELLS = "3 min, 48 kHz stereo", "40 genres", "2 genres", "500 cells"
RANDOM_SAMPLECNN = {"kind": "samplecnn", "weights": "random"}
# 250 augmentations and two heads.
MANY_CELLS_GRID = {
    "head": {"kind": ["linear", "mlp"]},
    "augment": [
        {"kind": "none"},
        {"kind": "gain", "p": [n / 10 for n in range(1, 10)]},
        {"kind": "radio", "low_hz": list(range(100, 580, 20)), "p": [n / 10 for n in range(1, 11)]},
    ],
}


class Skipped(Exception):
    """A case lacks what it needs."""


def preset_of(**sections: object) -> api.Preset:
    """By default, SampleCNN with random weights on the demo set."""
    return api.Preset({"name": "bench", "dataset": {"kind": "demo"}, "encoder": RANDOM_SAMPLECNN} | sections, "")


def spec_of(**sections: object) -> RunSpec:
    (spec,) = preset_of(**sections).runs()
    return spec


def write_audio(path: Path, samples: np.ndarray, rate: float, **format: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, round(rate), "PCM_16", **format)


class Inputs:
    def __init__(self, folder: Path, gtzan: Path | None, fma: Path | None, *, is_quick: bool) -> None:
        self.folder, self.is_quick, self._given = folder, is_quick, {"gtzan": gtzan, "fma": fma}
        self.own = folder  # the present case's, which is deleted after it
        self.seconds = self.size(0.6, 0)  # for which a rate is measured

    def size(self, full: T, quick: T) -> T:
        return quick if self.is_quick else full

    def median(self, timing: Callable[[], float], times: int = 5) -> float:
        return statistics.median(timing() for _ in range(self.size(times, 1)))

    def given(self, option: str) -> Path:
        if not (folder := self._given[option]):
            raise Skipped(f"it needs --{option} DIR")
        return folder.resolve()

    def path(self, name: str) -> Path:
        if name == GTZAN and not self.is_quick:
            return self.given("gtzan")
        makers = {
            GTZAN: self._part_of_gtzan,
            TEN_TIMES: self._ten_times,
            FMA: self._fma,
            LONG: self._long,
            MANY_GENRES: self._many_genres,
            TWO_GENRES: self._two_genres,
        }
        if not (folder := self.folder / makers[name].__name__.lstrip("_")).exists():
            shutil.rmtree(draft := self.folder / "draft", ignore_errors=True)
            makers[name](draft)
            draft.rename(folder)
        return folder

    def table(self, name: str) -> Table:
        """A preset's `dataset`."""
        if name == DEMO:
            return {"kind": "demo", "pieces": self.size(16, 4)}
        return {"kind": "gtzan" if name == GTZAN and not self.is_quick else "folder", "path": str(self.path(name))}

    def tracks(self, name: str) -> list[Track]:
        return list(list_dataset(Demo() if name == DEMO else Folder(path=str(self.path(name)))).tracks)

    def files(self, name: str, count: int) -> list[str]:
        """Up to so many, evenly spread."""
        tracks = self.tracks(name)
        return [track.source for track in tracks[:: max(1, len(tracks) // count)][:count]]

    @property
    def music(self) -> str:
        """The data set for rates, which hardly depend on it."""
        return GTZAN if self._given["gtzan"] else DEMO

    @cached_property
    def sample(self) -> list[Track]:
        tracks, count = self.tracks(self.music), self.size(16, 2)
        return tracks[:: len(tracks) // count][:count]

    def clips(self, samples: int) -> np.ndarray:
        """The start of each track of the sample."""
        return np.stack([audio_of(track).clip(0, samples) for track in self.sample])

    def _part_of_gtzan(self, folder: Path) -> None:
        tracks = list_dataset(Folder(path=str(self.given("gtzan")))).tracks
        for track in tracks[:200:25]:
            (folder / track.genre).mkdir(parents=True, exist_ok=True)
            (folder / track.genre / f"part-{Path(track.name).name}").symlink_to(track.source)

    def _ten_times(self, folder: Path) -> None:
        """GTZAN at ten speeds, which makes ten times the recordings, and keeps its repeats."""
        survey(tracks := self.tracks(GTZAN), default_threads())
        for track, speed in itertools.product(tracks, range(self.size(10, 2))):
            path = folder / f"{track.genre}/{speed}-{Path(track.name).stem}.wav"
            write_audio(path, audio_of(track).samples[::4], SAMPLE_RATE / 4 * 1.04 ** (speed - 5))

    def _fma(self, folder: Path) -> None:
        """Each file gets a tag of its own, so that none is passed over as identical."""
        if not (clips := sorted(self.given("fma").rglob("*.mp3"))):
            raise Skipped(f"{self.given('fma')} holds no mp3")
        for number, clip in zip(range(self.size(240, 4)), itertools.cycle(clips), strict=False):
            (folder / f"{number % 2}").mkdir(parents=True, exist_ok=True)
            (folder / f"{number % 2}/{number}.mp3").write_bytes(clip.read_bytes() + b"TAG%125d" % number)

    def _long(self, folder: Path) -> None:
        """FLAC files of a looped piece. Noise makes every pass and both channels differ."""
        rng, length = np.random.default_rng(0), 48_000 * self.size(180, 8)
        for style, number in itertools.product(list(STYLES)[:2], range(self.size(8, 4))):
            piece = np.resize(soxr.resample(synthesize(f"{style}/{number}"), SAMPLE_RATE, 48_000), length)
            stereo = 0.8 * piece[:, None] + 0.004 * rng.random((length, 2), np.float32)
            write_audio(folder / f"{style}/{number}.flac", stereo, 48_000)

    def _at_eight_speeds(self, styles: int) -> Iterator[tuple[str, int, int, np.ndarray, float]]:
        for style, number in itertools.product(list(STYLES)[:styles], range(self.size(10, 6))):
            piece = synthesize(f"{style}/{number}")
            yield from ((style, number, speed, piece, SAMPLE_RATE / 1.06**speed) for speed in range(8))

    def _many_genres(self, folder: Path) -> None:
        for style, number, speed, *audio in self._at_eight_speeds(5):
            write_audio(folder / f"{style}-{speed}/{number}.wav", *audio)

    def _two_genres(self, folder: Path) -> None:
        for style, number, speed, *audio in self._at_eight_speeds(2):
            write_audio(folder / f"{style}/{speed}-{number}.wav", *audio)
