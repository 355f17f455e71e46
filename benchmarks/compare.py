"""`compare` and `report` on 1,000 runs of GTZAN's size: python -m benchmarks.compare"""

import numpy as np

from benchmarks.bench import report, scratch, spread, timed
from genre_engine.training.scoring import confusion_matrix, scores_of
from genretui import api
from genretui.store.experiments import Experiment, Resources, write_experiment
from genretui.store.runs import Prediction

GENRES, SIZES = [f"genre {number}" for number in range(10)], {"valid": 197, "test": 290}


def fill(store: api.Store) -> None:
    """250 cells and four seeds, with made-up predictions."""
    radio = {"kind": "radio", "low_hz": list(range(100, 510, 10)), "p": [0.2, 0.5, 0.8]}
    table = {"name": "big", "seeds": [0, 1, 2, 3], "dataset": {"kind": "demo"}, "head": {"kind": ["linear", "mlp"]}}
    plan, rng = (
        api.plan(api.Preset(table | {"augment": [{"kind": "none"}, {"kind": "gain"}, radio]}, "")),
        np.random.default_rng(0),
    )
    with store.changing():
        write_experiment(store, Experiment("big", tuple(plan.ids), 0, Resources()))
    for run in plan.runs:
        record, predictions = run.record() | {"status": "finished"}, []
        record["data"]["genres"] = GENRES
        for split, size in SIZES.items():
            labels = np.arange(size) % 10
            shares = rng.dirichlet([0.5] * 10, size) * 0.7 + 0.3 * np.eye(10)[labels]
            scores = scores_of(confusion_matrix(labels, shares.argmax(1), 10), intervals=False)
            scores |= dict.fromkeys(("accuracy_interval", "macro_f1_interval"), (0, 1))
            record["scores"] += [
                {"split": split, "unit": u, "condition": "clean"} | scores for u in ("track", "segment")
            ]
            predictions += [
                Prediction(f"{GENRES[label]}/{split}.{n:05}.wav", split, GENRES[label], GENRES[row.argmax()], row)
                for n, (label, row) in enumerate(zip(labels, shares, strict=True))
            ]
        (folder := api.RunFolder(store, run.id)).create(record)
        folder.write_predictions(GENRES, predictions)
        folder.weights.touch()
    report("runs", f"{len(plan.runs):,}")


if __name__ == "__main__":
    with scratch() as empty:
        fill(api.Store.open())
        for command in (["compare"], ["compare", "--format", "json"], ["report", "-o", f"{empty}/report.html"]):
            report(" ".join(command).replace(f"{empty}/", ""), spread([timed(*command) for _ in range(4)]))
