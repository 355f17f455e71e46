"""The process that holds a finished run's model. `predictor` asks it; each answer is a stream of items."""

import contextlib
from collections.abc import Iterator, Sequence

from genre_engine.audio.cache import decoded
from genre_engine.audio.fingerprints import Fingerprints
from genre_engine.audio.room import undecoded
from genre_engine.audio.survey import decode_all
from genre_engine.cache import prune
from genre_engine.datasets.digests import file_digest
from genre_engine.datasets.findings import FileFacts
from genre_engine.datasets.tracks import Track, fold_digest
from genre_engine.errors import InputError, cause_of
from genre_engine.spec.run import RunSpec
from genretui.child import parent_connection
from genretui.store.copies import copies_in
from genretui.store.layout import links_under
from genretui.store.runs import Record, RunFolder

_WORTH_A_POOL = 16


class _Server:
    def load(self, folder: RunFolder, record: Record, device: str, threads: int) -> Iterator[None]:
        # The decoding processes import this module too, and have no use for torch.
        import safetensors.torch

        from genre_engine.compute import Compute
        from genre_engine.training.classifier import Classifier
        from genre_engine.training.feature_set import FeatureSet

        self._store, self._threads, self._compute = folder.store, threads, Compute(device, threads)
        self._record = record
        spec = RunSpec.from_settings(
            record["spec"] | {"train": record["spec"]["train"] | {"precision": record["precision"]}}
        )
        spec = spec.relocated(copies_in(self._store, record["files"]))
        # A run's folder that was copied without its store's weights/, or with damaged ones, takes them from where
        # they first came.
        files = [file and self._store.root / file for file in record["encoder_weights"]["files"]]
        is_usable = not any(links_under(self._store.weights))
        stored = [f if is_usable and f and f.exists() and file_digest(f) == f.stem else None for f in files]
        features = FeatureSet(spec, record["encoder_weights"]["id"], self._compute, stored)
        for source, file in zip(features.sources.values(), files, strict=True):
            if file and source.weights_digest != file.stem:
                raise InputError(f"the encoder's weights are not those that the run had; it needs {file}")
        weights = safetensors.torch.load_file(folder.weights)
        if not any(tensor.any() for tensor in weights.values()):  # for a run from before checksums were kept
            raise folder.damaged(ValueError("it holds only zeros"), folder.weights.name)
        self._inherited = [own.encoder.fingerprints for own in features.sources.values() if own.encoder.fingerprints]
        self._classifier = Classifier(spec, weights, len(record["data"]["genres"]), features)
        yield None

    def facts(self, tracks: Sequence[Track]) -> Iterator[FileFacts]:
        if len(missing := undecoded(tracks)) > _WORTH_A_POOL:
            for _ in decode_all(missing, self._threads):
                pass
        return self._compute.map(lambda track: decoded(track).facts, tracks)

    def heard(self, tracks: Sequence[Track]) -> Iterator[Track]:
        """Those that the run was trained or chosen on, or that its pre-training heard."""
        record = self._record
        files = [self._store.fingerprints(fold_digest(record["data"]["digest"], record["fold"]))]
        files += (
            [RunFolder(self._store, record["parent"]).fingerprints] if record["parent"] and not self._inherited else []
        )
        for file in files:
            try:
                if any(links_under(file.parent)):
                    raise ValueError("its folder holds a link")
                yield from Fingerprints.read(file.read_bytes()).heard(tracks)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"{file} is missing or damaged, so the tracks that the run trained on cannot be kept out; "
                    "run its preset again with --fresh"
                ) from error
        for content in self._inherited:
            yield from Fingerprints.read(content).heard(tracks)

    def probabilities(self, tracks: Sequence[Track]) -> Iterator[list[float] | str]:
        tracks = [track._replace(bandwidth_hz=self._record["data"].get("bandwidth_hz", 0)) for track in tracks]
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
