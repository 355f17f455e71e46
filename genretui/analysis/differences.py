"""Labels that show only the settings in which runs differ."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from rich.cells import cell_len

from genretui.store.index import SECTIONS, table_of
from genretui.store.summary import Run
from genretui.text import chance_text, interval, percent, printable, with_interval


def value_text(value: Any, keys: Mapping[str, set[str]] | None = None) -> str:
    if isinstance(value, dict):
        return "..".join(map(value_text, value.values()))
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return f"[{', '.join(label_of(table, keys) for table in value)}]"
    if isinstance(value, list):
        return "/".join(map(value_text, value))
    if isinstance(value, float):
        return f"{value:.10g}"
    return printable(value) if isinstance(value, str) else json.dumps(value)


def label_of(table: Mapping[str, Any], keys: Mapping[str, set[str]] | None = None, *, short: bool = False) -> str:
    """A section in one line: its kind, then all its settings, or those that `keys` has for its kind.

    A short label leaves out the names of an effect's and an encoder's settings, except p.
    """
    if "chain" in table:
        return " + ".join(label_of(step, keys, short=short) for step in table["chain"])
    kind = str(table.get("kind", ""))
    shown = [key for key in table if key != "kind" and (keys is None or key in keys[kind])]
    unnamed = [key for key in shown if short and key != "p" and ("p" in table or "weights" in table)]
    words = [
        "demo (synthetic)" if kind == "demo" else printable(kind.rpartition("/")[2]),
        "(leaky)" * (table.get("split") == "shuffled-segments"),
        "/".join(value_text(table[key]) for key in unnamed),
        *(f"{key}={value_text(table[key], keys if key == 'parts' else None)}" for key in shown if key not in unnamed),
    ]
    return " ".join(filter(None, words))


def with_version(label: str, version: str, caveats: Iterable[str]) -> str:
    """A data set's label as it stands beside every score: with its version, and why the score may overstate."""
    marks = printable("; ".join(sorted(caveats)))
    return " ".join(filter(None, [label, marks and f"({marks})", version and f"version {version}"]))


def section_label(run: Run, section: str) -> str:
    """With all of its settings."""
    label = label_of(run.section(section))
    return with_version(label, run.data_version, run.caveats) if section == "dataset" else label


def _dataset_labels(runs: Sequence[Run], short: bool) -> dict[str, str]:
    """By `_key`. A run that has not started yet does not know the caveats of its data, so it takes the others'."""
    labels, caveats = _labels(list({run.parts[0] for run in runs}), short), dict[str, set[str]]()
    for data, own in {(run.data, tuple(run.caveats)) for run in runs}:
        caveats.setdefault(data, set()).update(own)
    examples = {_key(run, 0): run for run in runs}
    needs_version = not short or len({labels[run.parts[0]] for run in examples.values()}) < len(examples)
    return {
        key: with_version(labels[run.parts[0]], run.data_version * needs_version, caveats[run.data])
        for key, run in examples.items()
    }


def _key(run: Run, index: int) -> str:
    """What decides the label of one of the run's sections."""
    return run.parts[index] if index else run.parts[0] + run.data


def _labels(parts: Sequence[str], short: bool) -> dict[str, str]:
    """A label for each of a section's distinct values."""
    tables = [table_of(part) for part in parts]
    paths = {table["path"] for table in tables if "path" in table}
    if len({PurePath(path).name for path in paths}) == len(paths):
        tables = [t | {"path": PurePath(t["path"]).name} if "path" in t else t for t in tables]
    first: dict[str, dict[str, Any]] = {}
    differing: dict[str, set[str]] = {}
    for step in (step for table in tables for step in table.get("chain", [table, *table.get("parts", ())])):
        kind = str(step.get("kind", ""))
        seen = first.setdefault(kind, {})
        differing.setdefault(kind, set()).update(
            k for k, v in step.items() if seen.setdefault(k, v) != v or k == "p" or (k == "degrade" and len(tables) > 1)
        )
    return {part: label_of(table, differing, short=short) for part, table in zip(parts, tables, strict=True)}


class Differences:
    """`columns` are the sections, the seed and the fold that tell the runs apart. `shared` labels the others.

    Short labels leave out the training settings and the data's version where every cell can be told apart without.
    """

    def __init__(self, runs: Sequence[Run], *, short: bool = False) -> None:
        self._labels: dict[int, dict[str, str]] = {}
        self.shared: dict[str, str] = {}
        for index, section in enumerate(SECTIONS):
            labels = _labels(list({run.parts[index] for run in runs}), short) if index else _dataset_labels(runs, short)
            texts = set(labels.values())
            if len(texts) > 1:
                self._labels[index] = labels
            elif any(texts):
                self.shared[section] = texts.pop()
        if short and (train := SECTIONS.index("train")) in self._labels:
            cells = {tuple(run.parts) for run in runs}
            if len({parts[:train] + parts[train + 1 :] for parts in cells}) == len(cells):
                del self._labels[train]
        self._repeats = [name for name in ("seed", "fold") if len({getattr(run, name) for run in runs}) > 1]
        versions = {(*self.cell(run), run.keys) for run in {run.keys: run for run in runs}.values()}
        if len(versions) > len({labels[:-1] for labels in versions}):
            self._repeats.insert(0, "version")
        self.widths = [max(map(cell_len, labels.values())) for labels in self._labels.values()]
        self.columns = [SECTIONS[index] for index in self._labels] + self._repeats

    def cell(self, run: Run) -> list[str]:
        """The run's value in each column of settings."""
        return [labels[_key(run, index)] for index, labels in self._labels.items()]

    def row(self, run: Run) -> list[str]:
        if not self._repeats:
            return self.cell(run)
        return [*self.cell(run), *(str(getattr(run, name)).replace("None", "") for name in self._repeats)]

    def repeat(self, run: Run) -> list[str]:
        """Its files' version, its seed and its fold in words, where they differ."""
        return [f"{name} {number}" for name in self._repeats if (number := getattr(run, name)) is not None]

    def name(self, run: Run) -> str:
        return " · ".join([*filter(None, self.cell(run)), *self.repeat(run)]) or self.shared.get("head", run.id)


def margin_of(run: Run) -> str:
    """What stands beside a run's scores in a table: the test accuracy's interval, or why they are no ordinary ones."""
    if run.valid and not run.ranks:
        return "leaky" if run.is_leaky else "k-NN"
    if any(caveat.startswith("leaky") for caveat in run.caveats) and run.test:
        return "leaky"
    return interval(run.test["accuracy_interval"]) if run.test else ""


def score_lines(run: Run, scores: Mapping[str, Any]) -> tuple[str, str]:
    """One split's scores, and what they must be judged against."""
    if run.is_leaky:  # segments are not independent, so they have no interval
        line = f"accuracy {percent(scores['accuracy'])}   macro F1 {percent(scores['macro_f1'])}   leaky, by segment"
    else:
        more = "by k-NN" if run.is_pretraining else f"by segment {percent(scores['segment_accuracy'])}"
        line = f"accuracy {with_interval(scores, 'accuracy')}   macro F1 {with_interval(scores, 'macro_f1')}   {more}"
    return line, chance_text(scores)


def balanced_text(scores: Mapping[str, Any] | None) -> str:
    """The balanced accuracy for a table, with a "!" where it is no better than guessing."""
    return percent(scores["balanced_accuracy"]) + " !"[not scores["beats_chance"]] if scores else ""
