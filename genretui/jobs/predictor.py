"""A finished run on new audio. Its model lives in a child process, so this one loads neither torch nor a plug-in."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from genre_engine.datasets.digests import with_digests
from genre_engine.datasets.folder import AUDIO_SUFFIXES, files_under, suffix_of
from genre_engine.datasets.tracks import Track
from genre_engine.errors import InputError, cause_of
from genretui.child import Child
from genretui.jobs.catalog import Catalog
from genretui.jobs.launch import WORKER_VARIABLES, default_threads
from genretui.store.experiments import Experiment
from genretui.store.layout import Store
from genretui.store.runs import RunFolder
from genretui.store.trust import require_trusted_run

# The files done, and their number.
Progress = Callable[[int, int], object]


@dataclass(frozen=True)
class Guess:
    file: str
    probabilities: Mapping[str, float]  # by genre, likeliest first; empty if the file was skipped
    skipped: str = ""  # why

    @property
    def genre(self) -> str | None:
        return next(iter(self.probabilities), None)


def _folder_of(run: str | Path, store: Store | None) -> Path:
    if Path(run, "run.json").is_file():
        return Path(run).resolve()
    catalog = Catalog(store or Store.open())
    if isinstance(found := catalog.find(str(run)), Experiment):
        if len(found.runs) > 1:
            raise InputError(f'"{run}" is an experiment of {len(found.runs)} runs; name one by its id')
        found = found.runs[0]
    if found not in catalog.runs and found in catalog.damaged:
        raise InputError(catalog.damaged[found])
    return catalog.store.root / found


def _files_in(paths: Iterable[str | Path]) -> Iterator[str]:
    for path in map(Path, paths):
        if path.is_dir():
            if not (names := sorted(name for name in files_under(path) if suffix_of(name) in AUDIO_SUFFIXES)):
                raise InputError(f"{path} holds no audio file")
            yield from (str(path / name) for name in names)
        else:
            yield str(path)


class Predictor:
    """`run` is a run's id, or its folder. Close it, or use it in a `with`.

    It raises `UntrustedCode` if the run's encoder is a plug-in that this user did not submit.
    """

    def __init__(self, run: str | Path, store: Store | None = None, *, device: str = "auto", threads: int = 0) -> None:
        path, self._device, self._threads = _folder_of(run, store), device, threads or default_threads()
        try:
            self.id = str(json.loads((path / "run.json").read_bytes())["id"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is a damaged run ({cause_of(error)})") from error
        self.folder = RunFolder(Store(path.parent), self.id, path)
        self.record = record = self.folder.read_verified()
        if record["kind"] != "classifier" or record["status"] != "finished":
            what = "a pre-training run, which names no genres" if record["kind"] != "classifier" else "not finished"
            raise InputError(f"run {self.id} is {what}")
        self.genres = list(record["data"]["genres"])
        require_trusted_run(self.folder, record, record["spec"]["encoder"])
        if device not in ("auto", "cpu", "cuda"):
            raise InputError(f'the device is "{device}" but must be auto, cpu or cuda')
        self._child: Child | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None

    def ask(self, name: str, *arguments: object, progress: Callable[[int], object] = int) -> list[Any]:
        """Call a method of the server's."""
        items: list[Any] = []
        try:
            if self._child is None:
                self._child = Child("genretui.jobs.prediction_server", WORKER_VARIABLES)
                self.ask("load", self.folder, self.record, self._device, self._threads)
            self._child.send((name, arguments))
            while (answer := self._child.receive())[0] == "item":
                items.append(answer[1])
                progress(len(items))
            if answer[0] == "error":
                raise InputError(answer[1])
        except BaseException:
            self.close()  # the rest of its answer would be taken for the next one's
            raise
        return items

    def scored(self, tracks: Sequence[Track], progress: Progress) -> tuple[dict[Track, list[float]], dict[str, str]]:
        """The probabilities of each track that has any, and by name, why each other one has none."""
        skipped = {
            t.name: fault for t, facts in zip(tracks, self.ask("facts", tracks), strict=True) if (fault := facts.fault)
        }
        tracks = [track for track in tracks if track.name not in skipped]
        rows = self.ask("probabilities", tracks, progress=lambda done: progress(done, len(tracks)))
        skipped |= {track.name: row for track, row in zip(tracks, rows, strict=True) if isinstance(row, str)}
        return {track: row for track, row in zip(tracks, rows, strict=True) if track.name not in skipped}, skipped

    def predict(self, paths: str | Path | Iterable[str | Path], progress: Progress = lambda *_: None) -> list[Guess]:
        """For each file, and for the audio at any depth of each folder."""
        files = list(dict.fromkeys(_files_in([paths] if isinstance(paths, str | Path) else paths)))
        listed = [Track(file, str(Path(file).absolute()), "") for file in files]
        tracks, unopened = with_digests(Path(listed[0].source).parent if listed else Path(), listed)
        scored, skipped = self.scored(tracks, progress)
        guesses = {name: Guess(name, {}, why) for name, why in (unopened | skipped).items()}
        for track, row in scored.items():
            ranked = sorted(zip(self.genres, row, strict=True), key=lambda pair: -pair[1])
            guesses[track.name] = Guess(track.name, dict(ranked))
        return [guesses[file] for file in files]
