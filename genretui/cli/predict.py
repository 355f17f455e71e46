"""`predict` and `evaluate`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from genretui import api
from genretui.cli.console import JsonOption, StoreOption, TrustOption, print_json, print_table, say, with_consent
from genretui.cli.progress import meter
from genretui.cli.results import print_genres
from genretui.text import chance_text, counted, percent, printable, with_interval

_Run = Annotated[str, typer.Argument(metavar="RUN", help="A finished run's id prefix, or its folder.")]
_Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where the model runs.")]


def _predictor(run: str, runs: Path | None, device: str, trust_plugins: bool) -> "api.Predictor":
    return with_consent(lambda: api.Predictor(run, api.Store.open(runs), device=device), trust_plugins)


def predict(
    run: _Run,
    paths: Annotated[list[Path], typer.Argument(metavar="FILE|FOLDER...", help="Audio.")],
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Genres to show for each file.")] = 3,
    device: _Device = "auto",
    trust_plugins: TrustOption = False,
    as_json: JsonOption = False,
    runs: StoreOption = None,
) -> None:
    """Name the genres of new audio. The exit status is 2 if any file had to be skipped."""
    with _predictor(run, runs, device, trust_plugins) as predictor, meter("{:,}".format) as progress:
        guesses = predictor.predict(paths, lambda done, total: progress("predicting", done, total))
    if as_json:
        print_json(
            [
                {"file": g.file, "predicted": g.genre, "probabilities": g.probabilities, "skipped": g.skipped or None}
                for g in guesses
            ]
        )
    elif rows := [
        [guess.file, *(f"{percent(share):>6} {genre}" for genre, share in list(guess.probabilities.items())[:top])]
        for guess in guesses
        if guess.genre
    ]:
        print_table([""] * len(rows[0]), rows)
    for guess in (skipped := [guess for guess in guesses if guess.skipped]):
        say(f"error: {guess.file} {guess.skipped}")
    raise typer.Exit(2 * bool(skipped))


def evaluate(
    run: _Run,
    dataset: Annotated[Path, typer.Argument(metavar="DATASET", help="A data set's folder or manifest.")],
    pairs: Annotated[
        list[str] | None,
        typer.Option(
            "--map", metavar="THEIRS=OURS[,OURS]", help="The run's genres for one of the data's; may be repeated."
        ),
    ] = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Only this part of the data's given split.")] = None,
    device: _Device = "auto",
    trust_plugins: TrustOption = False,
    as_json: JsonOption = False,
    runs: StoreOption = None,
) -> None:
    """Score a run on another data set. The recordings and artists that it was trained or chosen on are left out."""
    mapping = {}
    for pair in pairs or ():
        theirs, equals, ours = pair.rpartition("=")
        if not equals:
            raise api.InputError(f"--map {pair}: write the data's genre, then the run's, such as Hip-Hop=hiphop")
        mapping[theirs.strip()] = [name.strip() for name in ours.split(",") if name.strip()]
    with _predictor(run, runs, device, trust_plugins) as predictor, meter("{:,}".format) as progress:
        found = api.evaluate(
            predictor, dataset, mapping, split, lambda done, total: progress("predicting", done, total)
        )
    for why, count in Counter(found.left_out.values()).items():
        say(f"Left out: {counted(count, 'track')}, as each {why}.")
    if as_json:
        print_json(asdict(found))
        return
    scores = found.scores
    accuracy, f1 = with_interval(scores, "accuracy"), percent(scores["macro_f1"])
    print(f"accuracy {accuracy}   macro F1 {f1}   on {counted(scores['count'], 'track')}")
    print("; ".join([chance_text(scores), *found.caveats]))
    print(printable("; ".join(f"{theirs} = {', '.join(ours)}" for theirs, ours in found.mapping.items())))
    print_genres(found.genres, scores)
