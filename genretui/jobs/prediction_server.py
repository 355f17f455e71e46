"""The process that holds a finished run's model. `predictor` asks it; each answer is a stream of items."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from genre_engine.audio.cache import decoded
from genre_engine.audio.fingerprints import Fingerprints
from genre_engine.audio.room import undecoded
from genre_engine.audio.survey import decode_all
from genre_engine.cache import prune
from genre_engine.datasets.tracks import Track, fold_digest
from genre_engine.errors import InputError, cause_of
from genre_engine.spec.run import RunSpec
from genretui.child import parent_connection
from genretui.store.copies import copies_in
from genretui.store.layout import Store
from genretui.store.runs import RunFolder

_WORTH_A_POOL = 16


class _Server:
    def load(self, folder: Path, device: str, threads: int) -> Iterator[None]:
        # The decoding processes import this module too, and have no use for torch.
        import safetensors.torch

        from genre_engine.compute import Compute
        from genre_engine.training.classifier import Classifier
        from genre_engine.training.feature_set import FeatureSet

        self._store, self._threads, self._compute = Store(folder.parent), threads, Compute(device, threads)
        self._record = record = json.loads((folder / "run.json").read_bytes())
        spec = RunSpec.from_settings(
            record["spec"] | {"train": record["spec"]["train"] | {"precision": record["precision"]}}
        )
        spec = spec.relocated(copies_in(self._store, record["files"]))
        # A run's folder that was copied without its store's weights/ takes them from where they first came.
        files = [file and self._store.root / file for file in record["encoder_weights"]["files"]]
        stored = [file if file and file.exists() else None for file in files]
        features = FeatureSet(spec, record["encoder_weights"]["id"], self._compute, stored)
        for source, file in zip(features.sources.values(), files, strict=True):
            if file and source.weights_digest != file.stem:
                raise InputError(f"the encoder's weights are not those that the run had; it needs {file}")
        weights = safetensors.torch.load_file(folder / "weights.safetensors")
        self._classifier = Classifier(spec, weights, len(record["data"]["genres"]), features)
        yield None

    def faults(self, tracks: Sequence[Track]) -> Iterator[str]:
        if len(missing := undecoded(tracks)) > _WORTH_A_POOL:
            for _ in decode_all(missing, self._threads):
                pass
        return self._compute.map(lambda track: decoded(track).facts.fault, tracks)

    def heard(self, tracks: Sequence[Track]) -> Iterator[Track]:
        """Those that the run was trained or chosen on, or that its pre-training heard."""
        record, tracks = self._record, [t for t, fault in zip(tracks, self.faults(tracks), strict=True) if not fault]
        files = [self._store.fingerprints(fold_digest(record["data"]["digest"], record["fold"]))]
        files += [RunFolder(self._store, record["parent"]).fingerprints] if record["parent"] else []
        for file in files:
            if not file.exists():
                raise InputError(f"{file} is missing, so the tracks that the run trained on cannot be kept out")
            yield from Fingerprints.read(file).heard(tracks)

    def probabilities(self, tracks: Sequence[Track]) -> Iterator[list[float] | str]:
        yield from (row if isinstance(row, str) else row.tolist() for row in self._classifier.probabilities(tracks))
        prune()


def main() -> None:
    connection, server = parent_connection(), _Server()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            name, arguments = connection.recv()
            try:
                for item in getattr(server, name)(*arguments):
                    connection.send(("item", item))
                connection.send(("end", None))
            except Exception as error:
                connection.send(("error", cause_of(error)))


if __name__ == "__main__":
    main()
