"""Whole experiments through each interface, from the launch to the last score, with the audio already decoded."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial

from benchmarks import effects, encoders, heads, sides, training
from benchmarks.bench import timed, timed_python, with_variables
from benchmarks.inputs import (
    DEMO,
    GTZAN,
    LONG,
    MANY_CELLS,
    MANY_CELLS_GRID,
    MANY_GENRES,
    TEN_TIMES,
    TWO_GENRES,
    Inputs,
    preset_of,
)
from benchmarks.peers.heads import Shape
from benchmarks.rows import API, CLI, TUI, Case, Row
from benchmarks.terminal import Terminal
from benchmarks.timing import once
from genre_engine.audio.cache import audio_of
from genre_engine.audio.survey import survey
from genre_engine.cache import clear
from genre_engine.datasets.tracks import SPLITS
from genre_engine.spec.heads import NetworkSpec, SvmSettings
from genre_engine.training.clips import clips_of
from genretui import api
from genretui.jobs.launch import WORKER_VARIABLES
from genretui.jobs.planner import PlannedRun

EACH_EFFECT, EACH_ENCODER, EACH_HEAD = "every effect", "every encoder", "every head"
PRETRAINING, SMALL_GRID, TWO_HEADS, LARGE_GRID = "pre-training", "4 cells", "2 heads", "a grid"
_TRAIN = {"views": 2, "epochs": 20, "early_stopping": False, "lr_patience": 0}
_TWO_HEADS = {"head": {"kind": ["linear", "mlp"]}}
_LIBRARIES = {
    "handcrafted": "librosa.feature.spectral",
    "transformers": "transformers.models.whisper.modeling_whisper",
    **dict.fromkeys(("timm", "vgg16", "efficientnetv2-b0"), "timm"),
}
_NOTE = (
    "The script is not run whole: its time is its imports and, for each clip and epoch, the best peer's time from the "
    "other groups, with effects and heads spread perfectly over the cores. It encodes held-out clips once, and "
    "training clips once for each augmentation. It loads no weights and writes nothing."
)


def _preset(inputs: Inputs, grid: str, name: str) -> api.Preset:
    train = _TRAIN | {"epochs": inputs.size(20, 1)}
    few = {"kind": "demo", "pieces": 4}
    sections = {
        EACH_EFFECT: {"augment": {"kind": effects.EFFECTS, "p": 1}, "train": train | {"views": 1}},
        EACH_ENCODER: {
            "dataset": few,
            "variant": [
                {"encoder": list(encoders.FROZEN.values())},
                training.sections_of(inputs, "musicrecnet", epochs=2),
            ],
        },
        EACH_HEAD: {"head": {"kind": ["linear", "mlp", "residual", "dense", "svm", "svm-d128", "svm-output"]}},
        PRETRAINING: training.sections_of(inputs, "samplecnn", epochs=1),
        SMALL_GRID: _TWO_HEADS | {"augment": [{"kind": "none"}, {"kind": "radio", "p": 0.5}]},
        TWO_HEADS: _TWO_HEADS | {"train": train | {"views": 1}},
        LARGE_GRID: MANY_CELLS_GRID | {"train": train | {"views": 1}},
    }[grid]
    score = {"chunks": "first" if name in (GTZAN, TEN_TIMES) else "all"}
    dataset = inputs.table(DEMO if name == MANY_CELLS else name)
    return preset_of(**{"dataset": dataset, "train": train, "score": score} | sections)


@cache
def _import_seconds(libraries: frozenset[str]) -> float:
    return timed_python(f"import torch, {', '.join(libraries)}; torch.optim.Adam([torch.zeros(1)])")


def _script_seconds(inputs: Inputs, runs: Sequence[PlannedRun]) -> float:
    dataset, passes, libraries, spread, seconds = runs[0].dataset, {}, {"numpy"}, 0.0, 0.0
    lengths = {track: len(audio_of(track)) for track in dataset.tracks}
    for spec in (run.spec for run in runs):
        kind, epochs, key = spec.encoder.kind, spec.train.epochs, (spec.encoder, spec.augment)
        if key not in passes:
            passes[key] = [[c for t in dataset.part(s) for c in clips_of(spec, t, lengths[t])] for s in SPLITS]
        train, valid, test = map(len, passes[key])
        libraries.add(_LIBRARIES.get(kind, "numpy"))
        if spec.encoder.trains:
            scored = 0 if spec.is_pretraining else epochs * valid + test
            seconds += min(training.peer_seconds(inputs, kind, epochs * train, scored).values())
            continue
        shape = Shape(len(dataset.genres), train, valid)
        if isinstance(spec.head, NetworkSpec):
            spread += epochs * heads.peer_epoch(inputs, spec.head.kind, shape)
        elif isinstance(spec.head, SvmSettings):
            spread += min(heads.peer_svm(shape).values())
            libraries.add("sklearn.svm")
    held_out = {}
    for (encoder, _), (train, valid, test) in passes.items():
        if not encoder.trains:
            clip = encoders.peer_timings(inputs, encoder.kind)[0].seconds
            seconds, held_out[encoder] = seconds + len(train) * clip, (len(valid) + len(test)) * clip
            for kind, count in Counter(step.kind for one in train for step in one.steps).items():
                spread += count * min(effects.peer_seconds(inputs, kind).values())
    return _import_seconds(frozenset(libraries)) + seconds + sum(held_out.values()) + spread / sides.CORES


def _run(inputs: Inputs, preset: api.Preset, interface: str, count: int) -> float:
    (file := inputs.own / "bench.toml").write_text(preset.toml())
    if interface == CLI:
        return timed("run", str(file))
    if interface == API:
        return once(lambda: api.run(preset))
    with Terminal(inputs.own) as terminal:
        terminal.design(file, count)
        terminal.drain(1)
        launched = terminal.send("r")
        return terminal.expect(rf"{count:,}/{count:,}\s+✓ finished|✗ failed|\? lost", 600)[0] - launched


def experiment(inputs: Inputs, grid: str, name: str, interface: str) -> Iterator[Row]:
    preset = _preset(inputs, grid, name)
    with with_variables(WORKER_VARIABLES):
        survey(api.plan(preset).runs[0].dataset.listing.tracks, sides.CORES)
    clear(["features"])
    plan = api.plan(preset)
    seconds = _run(inputs, preset, interface, len(plan.runs))
    *_, runs = api.follow(api.Catalog(api.Store.open()), plan.ids)
    if faults := [run.detail for run in runs if run.status != "finished"]:
        raise RuntimeError(f"{len(faults)} runs did not finish: {faults[0]}")
    others = {"a script of the best peers": _script_seconds(inputs, plan.runs)}
    yield Row(
        f"experiment, {grid}",
        f"{name}, {len(plan.runs[0].dataset.tracks):,} tracks",
        interface,
        seconds,
        others,
        note=_NOTE,
    )


def cases(inputs: Inputs) -> Iterator[Case]:
    for grid in (EACH_EFFECT, EACH_ENCODER, EACH_HEAD, PRETRAINING):
        yield from (partial(experiment, inputs, grid, DEMO, interface) for interface in (CLI, TUI, API))
    for name, interface in ((GTZAN, CLI), (LONG, TUI), (MANY_GENRES, CLI), (TWO_GENRES, API)):
        yield partial(experiment, inputs, SMALL_GRID, name, interface)
    yield partial(experiment, inputs, TWO_HEADS, TEN_TIMES, API)
    yield partial(experiment, inputs, LARGE_GRID, MANY_CELLS, TUI)
