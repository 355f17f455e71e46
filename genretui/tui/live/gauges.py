"""Progress bars and telemetry as lines of text."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from genretui.jobs.catalog import STAGE_UNITS
from genretui.jobs.queue import StageProgress
from genretui.store.lines import Event
from genretui.tui.widgets.lines import Line, Span, fitted

_BLOCKS = "▁▂▃▄▅▆▇█"


def stage_lines(stages: Mapping[str, StageProgress] | None, width: int) -> list[Line]:
    lines: list[Line] = []
    for name, unit in STAGE_UNITS.items():
        stage = (stages or {}).get(name)
        if stage is None:
            continue
        room = max(4, width - 45)
        filled = int(room * stage.done / max(1, stage.total))
        count = f" {int(stage.done):,}/{stage.total:,}"
        bar: list[Span] = [("━" * filled, "accent"), ("─" * (room - filled), "faint")]
        lines.append([(f" {name:9}", ""), *bar, (f"{count:>14}", ""), (f" {unit:7}", "muted"), (stage.timing, "")])
    return [*lines, *[[]] * (3 - len(lines))]


class _Gauge(NamedTuple):
    label: str
    field: str
    unit: str
    top: str | float | None  # the field or the value at the top of the scale; None is the highest so far
    scale: float = 1


_CLIPS = _Gauge("clips", "clips_per_second", "/s", None)
_CPU = (_Gauge("CPU", "cpu_percent", "%", 100), _Gauge("RAM", "ram_bytes", " GB", "ram_total_bytes", 1e-9), _CLIPS)
_GPU = (
    _Gauge("util", "utilisation_percent", "%", 100),
    _Gauge("mem", "memory_bytes", " GB", "memory_total_bytes", 1e-9),
    _Gauge("temp", "temperature_c", " °C", 100),
    _Gauge("power", "power_w", " W", None),
    _CLIPS,
)


def _gauge(gauge: _Gauge, samples: Sequence[Mapping[str, Any]], width: int) -> list[Span]:
    """A field that is absent is a gap, and "n/a", never a zero."""
    room = max(0, width - len(gauge.label) - 11)
    values = [sample.get(gauge.field) for sample in samples[-max(1, room) :]]
    top = samples[-1].get(gauge.top) if isinstance(gauge.top, str) else gauge.top
    top = top or max((value for value in values if value), default=1)
    spark = "".join(" " if value is None else _BLOCKS[min(7, int(8 * value / top))] for value in values)
    last = "n/a" if values[-1] is None else f"{values[-1] * gauge.scale:,.{int(gauge.scale < 1)}f}{gauge.unit}"
    return [(f"{gauge.label} ", "muted"), (spark[:room].rjust(room), "accent"), (f" {last:9}", "")]


def telemetry_lines(devices: Sequence[Sequence[Event]], width: int) -> list[Line]:
    """For each card its load, memory, temperature and power; without one, CPU and RAM."""
    lines: list[Line] = []
    for events in devices:
        samples = [event | event.get("gpu", {}) for event in events]
        if "gpu" not in events[-1]:
            lines.append([span for gauge in _CPU for span in _gauge(gauge, samples, width // len(_CPU))])
            continue
        card = f"{samples[-1]['uuid'].removeprefix('GPU-')[:4]} {samples[-1]['name'].removeprefix('NVIDIA ')}"
        rows = [_GPU] if width >= 140 else [_GPU[:2], _GPU[2:4]]
        for index, gauges in enumerate(rows):
            spans = [span for gauge in gauges for span in _gauge(gauge, samples, (width - 18) // len(gauges))]
            lines.append([(fitted("" if index else card, 17) + " ", "bold"), *spans])
    return lines
