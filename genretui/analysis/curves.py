"""A run's curves, read as they grow and thinned to what a screen can show."""

import contextlib
from pathlib import Path

from genretui.store.lines import Event, Tail, events_in

Point = tuple[float, float]
Points = tuple[Point, ...]
SERIES = ("train_loss", "valid_loss", "train_accuracy", "valid_accuracy")
_BUCKETS = 64
_READ_BYTES = 200_000


class Curves:
    """Each bucket of epochs keeps its lowest and highest point, so no spike is lost however long the run."""

    def __init__(self, events: Path) -> None:
        self._tail = Tail(events)
        self._forget()
        self._sample(events)

    def _forget(self) -> None:
        self._width = 1
        self._buckets: dict[str, dict[int, tuple[Point, Point]]] = {name: {} for name in SERIES}
        self._last: dict[str, Point] = {}

    def _sample(self, events: Path) -> None:
        """A long file is read over several refreshes. Evenly spaced lines show its whole shape from the first."""
        with contextlib.suppress(FileNotFoundError), events.open("rb") as file:
            size = file.seek(0, 2)
            for index in range(2 * _BUCKETS + 1 if size > _READ_BYTES else 0):
                file.seek((size - 1000) * index // (2 * _BUCKETS))
                self._add(events_in(file.read(1000).split(b"\n"), "epoch"))

    def refresh(self) -> dict[str, Points]:
        events = self._tail.events("epoch", _READ_BYTES)
        if self._tail.restarted:
            self._forget()
        self._add(events)
        return {
            name: tuple(sorted({self._last[name], *(point for ends in buckets.values() for point in ends)}))
            for name, buckets in self._buckets.items()
            if buckets
        }

    def _add(self, events: list[Event]) -> None:
        for name in SERIES:
            for event in events:
                with contextlib.suppress(KeyError, TypeError, ValueError):
                    self._put(name, (int(event["epoch"]), float(event[name])))

    def _put(self, name: str, point: Point) -> None:
        while point[0] > self._width * _BUCKETS:
            self._width *= 2
            earlier, self._buckets = self._buckets, {series: {} for series in SERIES}
            for series, buckets in earlier.items():
                for kept in (kept for ends in buckets.values() for kept in ends):
                    self._put(series, kept)
        index = int(point[0] - 1) // self._width
        low, high = self._buckets[name].get(index, (point, point))
        self._buckets[name][index] = (point if point[1] < low[1] else low, point if point[1] > high[1] else high)
        self._last[name] = max(point, self._last.get(name, point))
