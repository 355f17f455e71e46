"""A finished SampleCNN run on files that the cache has never seen. The TUI does not offer it."""

from collections.abc import Iterator
from functools import cache, partial

from benchmarks import encoders, sides
from benchmarks.bench import timed, timed_script, with_variables
from benchmarks.inputs import GTZAN, LONG, TWO_GENRES, Inputs, preset_of
from benchmarks.peers import predict as peers
from benchmarks.rows import API, CLI, Case, Row
from benchmarks.timing import once
from genretui import api

_PEER = "soundfile, soxr and eager PyTorch"
_NOTE = "Through the CLI both sides start a process and load the model; through the API both have it loaded."


@cache
def _trained(inputs: Inputs) -> str:
    """The run's folder."""
    store = api.Store.open(inputs.folder / "trained")
    (run,) = api.run(preset_of(dataset={"kind": "demo", "pieces": 4}, train={"views": 1, "epochs": 2}), store)
    return str(store.root / run.id)


def _by_api(run: str, first: str, files: list[str]) -> float:
    guesses = []
    with api.Predictor(run) as model:
        model.predict(first)
        seconds = once(lambda: guesses.extend(model.predict(files)))
    for guess in (guess for guess in guesses if guess.skipped):
        raise RuntimeError(f"{guess.file} {guess.skipped}")
    return seconds


def predicting(inputs: Inputs, name: str, count: int, interface: str) -> Iterator[Row]:
    first, *files = inputs.files(name, 1 + inputs.size(count, 1))
    run, (_, precision, batch, _) = _trained(inputs), encoders.peer_timings(inputs, "samplecnn")[0]
    with with_variables({"GENRETUI_CACHE": f"{inputs.own}/cache"}):
        seconds = timed("predict", run, *files) if interface == CLI else _by_api(run, first, files)
    if interface == CLI:
        other = timed_script("predict.script", files, precision, batch)
    else:
        other = sides.peer(peers.warm_seconds, first, files, precision, batch)
    amount = "one 5.5 s demo piece" if name == TWO_GENRES else f"{name}, {len(files)} files"
    yield Row("predict", amount, interface, seconds, {f"{_PEER}, {precision}": other}, note=_NOTE)


def cases(inputs: Inputs) -> Iterator[Case]:
    for name, count in ((TWO_GENRES, 1), (GTZAN, 24), (LONG, 3)):
        yield from (partial(predicting, inputs, name, count, interface) for interface in (CLI, API))
