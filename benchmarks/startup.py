"""From a command to its first answer, beside an interpreter that only imports the library that the answer needs."""

from collections.abc import Iterator
from functools import partial

from benchmarks.bench import timed, timed_python
from benchmarks.inputs import DEMO, GTZAN, MANY_CELLS, MANY_CELLS_GRID, Inputs, preset_of
from benchmarks.rows import API, CLI, TUI, Case, Row
from benchmarks.terminal import BARE_APP, Terminal

HELP_SECONDS = 0.3
_A_MODEL = "import pydantic; pydantic.create_model('Model', value=(int, 0))()"


def _importing(inputs: Inputs, name: str, code: str) -> dict[str, float]:
    return {f"Python importing {name}": inputs.median(partial(timed_python, code))}


def commands(inputs: Inputs) -> Iterator[Row]:
    limit = _importing(inputs, "Typer", "import typer")
    yield Row("start-up, `ls`", "an empty store", CLI, inputs.median(partial(timed, "ls")), limit, is_limit=True)
    seconds = inputs.median(partial(timed, "--help"), 9)
    yield Row("start-up, `--help`", "none", CLI, seconds, limit, is_limit=True)
    if seconds >= HELP_SECONDS and not inputs.is_quick:
        raise RuntimeError(f"--help takes {seconds:.2f} s, and must take under {HELP_SECONDS}")


def first_paint(inputs: Inputs) -> Iterator[Row]:
    def painted(text: str, *command: tuple[str, ...]) -> float:
        with Terminal(inputs.own, *command) as terminal:
            return terminal.expect(text)[0] - terminal.began

    limit = {"a bare Textual app": inputs.median(partial(painted, "line 0", BARE_APP))}
    yield Row("start-up", "an empty store", TUI, inputs.median(partial(painted, "Audition"), 3), limit, is_limit=True)


def planning(inputs: Inputs, name: str) -> Iterator[Row]:
    preset = preset_of(**MANY_CELLS_GRID) if name == MANY_CELLS else preset_of(dataset=inputs.table(name))
    (file := inputs.own / "planned.toml").write_text(preset.toml())
    dry_run = partial(timed, "run", str(file), "--dry-run")
    dry_run()  # the first digests the files
    limit = _importing(inputs, "pydantic", _A_MODEL)
    yield Row("start-up, to a plan", name, CLI, inputs.median(dry_run, 3), limit, is_limit=True)
    script = f"from genretui import api; api.plan(api.load_preset({str(file)!r}))"
    yield Row("start-up, to a plan", name, API, inputs.median(partial(timed_python, script), 3), limit, is_limit=True)
    if name == MANY_CELLS:
        with Terminal(inputs.own) as terminal:
            seconds = terminal.design(file, len(preset.runs()))
        yield Row("opening a design", name, TUI, seconds, limit, is_limit=True)


def cases(inputs: Inputs) -> Iterator[Case]:
    yield from (partial(commands, inputs), partial(first_paint, inputs))
    yield from (partial(planning, inputs, name) for name in (DEMO, GTZAN, MANY_CELLS))
