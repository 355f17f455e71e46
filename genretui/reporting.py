"""Writing a comparison's report and figures, with the sounds of its augmentations."""

from collections import Counter
from pathlib import Path

from genre_engine.errors import InputError
from genretui.analysis.comparison import Comparison
from genretui.analysis.figures import drawings, rendered
from genretui.analysis.report import page
from genretui.analysis.tables import tables_of
from genretui.store.copies import copies_in
from genretui.store.outputs import write_outputs
from genretui.store.runs import RunFolder

_MOST_SOUNDS = 30


def _sounds(comparison: Comparison) -> list[tuple[str, bytes]]:
    """One training clip, as it is and under each distinct augmentation. A plug-in's stored copy is run."""
    from genre_engine.datasets import load_dataset
    from genre_engine.spec.run import RunSpec
    from genretui.audition.export import wav_bytes
    from genretui.audition.previews import Request, distinct_sounds
    from genretui.audition.session import Audition
    from genretui.store.trust import require_trusted_run

    store, specs = comparison.store, []
    for run in {run.cell: run for run in comparison.runs}.values():
        record = (folder := RunFolder(store, run.id)).read()
        require_trusted_run(folder, record, [run.section("augment"), run.section("score")])
        specs.append(RunSpec.from_settings(run.spec).relocated(copies_in(store, record["files"])))
    track = load_dataset(specs[0].dataset).part("train")[0]
    augments = distinct_sounds(one for spec in specs for one in (spec.augment, *spec.score.degrade))
    with Audition() as session:
        previews = [session.render(Request(track, one)) for one in augments[:_MOST_SOUNDS]]
    changed = [(preview.drawn, wav_bytes(preview.augmented.audio)) for preview in previews if preview.steps]
    return [(f"{track.name}, as it is", wav_bytes(previews[0].original.audio)), *changed]


def write_report(comparison: Comparison, path: Path, *, audio: bool = False, force: bool = False) -> Path:
    """Without `force` it replaces no file but an earlier report."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is a web page, so {path} must end in .html")
    listed = Counter(name for run in comparison.runs for name in run.experiments)
    # An experiment that only shares some of these runs is not what is reported.
    names = [name for name, count in listed.items() if count == len(comparison.runs)] or list(listed)
    content = page(comparison, tables_of(comparison), names, _sounds(comparison) if audio else ())
    return write_outputs({path: content}, force=force)[0]


def write_figures(comparison: Comparison, folder: Path, *, force: bool = False) -> list[Path]:
    """Each figure as PDF and PNG."""
    counts, contents = Counter[str](), dict[Path, bytes | str]()
    for kind, draw in drawings(comparison, tables_of(comparison)):
        counts[kind] += 1
        for suffix, content in zip(("pdf", "png"), rendered(draw, "pdf", "png"), strict=True):
            contents[folder / f"{kind}-{counts[kind]}.{suffix}"] = content
    return write_outputs(contents, force=force)
