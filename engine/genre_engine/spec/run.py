"""The settings of one run, and the id that they give it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from genre_engine.keys import digest
from genre_engine.spec.augments import AugmentSpec, Chain, EffectSpec, PluginEffect, applied_by_default, effects_of
from genre_engine.spec.base import Spec, Table, kinds_of, settings_of
from genre_engine.spec.datasets import DatasetSpec
from genre_engine.spec.encoders import (
    SAMPLECNN_BLOCKS,
    BuiltInPart,
    EncoderSpec,
    Joined,
    PluginEncoder,
    SampleCnn,
    parts_of,
    source_of,
    sources_of,
)
from genre_engine.spec.heads import Contrastive, Dense, HeadSpec, Svm, SvmOnHidden, SvmOnOutput
from genre_engine.spec.plugins import Plugin, is_plugin, texts_in, with_files
from genre_engine.spec.protocol import Score, Train

# Raised when decoding or cropping changes the numbers of ordinary files, which renews every run id.
AUDIO_VERSION = 1

KINDS: Mapping[str, Mapping[str, type[Spec]]] = {
    "dataset": kinds_of(DatasetSpec),
    "encoder": kinds_of(BuiltInPart | Joined),
    "head": kinds_of(HeadSpec),
    "augment": kinds_of(EffectSpec),
}
PLUGINS: Mapping[str, type[Plugin]] = {"encoder": PluginEncoder, "augment": PluginEffect}
PLAIN: Mapping[str, type[Spec]] = {"train": Train, "score": Score}
SECTIONS = (*KINDS, *PLAIN)
DEFAULT_KINDS = {"encoder": "efficientnetv2-b0", "head": "linear", "augment": "none"}
_SCHEDULE = {"early_stopping", "patience", "lr_patience"}
_GRADIENT = {"epochs", "batch_size", "optimizer", "lr", "weight_decay"}


def part_from(section: str, table: Table) -> Any:
    """The model for one section of a run's resolved settings."""
    if "chain" in table:
        return Chain(chain=tuple(part_from(section, step) for step in table["chain"]))
    if is_plugin(table.get("kind")):
        return PLUGINS[section].of(table)
    model = PLAIN[section] if section in PLAIN else KINDS[section][table["kind"]]
    nested = ((key, described.of) for key, described in settings_of(model).items() if described.of and key in table)
    return model.model_validate(table | {key: tuple(part_from(of, one) for one in table[key]) for key, of in nested})


@dataclass(frozen=True)
class RunSpec:
    """One cell of a grid, with one seed, and under cross-validation one fold."""

    dataset: DatasetSpec
    encoder: EncoderSpec
    head: HeadSpec
    augment: AugmentSpec
    train: Train
    score: Score
    seed: int
    fold: int | None = None

    @classmethod
    def from_settings(cls, settings: Table) -> "RunSpec":
        return cls(
            **{name: part_from(name, settings[name]) for name in SECTIONS},
            seed=settings["seed"],
            fold=settings.get("fold"),
        )

    @property
    def is_pretraining(self) -> bool:
        return isinstance(self.head, Contrastive)

    @property
    def network(self) -> "RunSpec":
        """What is trained by gradient. Runs that have it in common share that training."""
        if isinstance(self.head, SvmOnHidden | SvmOnOutput):
            return replace(self, head=Dense(dropout=self.head.dropout, width=self.head.width))
        return self

    def resolved(self) -> "RunSpec":
        """With the settings that others decide."""
        if self.is_pretraining and isinstance(self.encoder, SampleCnn):
            encoder = self.encoder.model_copy(update={"free_blocks": SAMPLECNN_BLOCKS})
            return replace(self, encoder=encoder, augment=applied_by_default(self.augment), score=Score())
        if self.dataset.is_leaky:  # its validation clips are its test clips, so they must decide nothing
            return replace(self, train=self.train.model_copy(update={"early_stopping": False, "lr_patience": 0}))
        return self

    def by_fold(self) -> list["RunSpec"]:
        folds = getattr(self.dataset, "folds", 1)
        return [replace(self, fold=fold) for fold in range(1, folds + 1)] if folds > 1 else [self]

    def _unused(self) -> set[str]:
        """The keys of `train` that mean nothing to this run."""
        if self.is_pretraining:
            return set(Train.model_fields) - _GRADIENT - {"device", "precision"}
        unused = _GRADIENT | _SCHEDULE if isinstance(self.head, Svm) else set()
        if self.train.crops == "segments":
            unused.add("views")
        return unused | {"standardize"} if self.encoder.trains else unused

    def settings(self) -> Table:
        """The resolved settings in a preset's keys, without those that this run has no use for."""
        settings: Table = {name: getattr(self, name).table() for name in SECTIONS}
        unused = self._unused()
        settings["train"] = {key: value for key, value in settings["train"].items() if key not in unused}
        return settings | {"seed": self.seed} | ({"fold": self.fold} if self.fold else {})

    def files(self) -> list[str]:
        """Its plug-ins' own files, and the texts given to them that may name others."""
        parts = (*parts_of(self.encoder), *(e for one in (self.augment, *self.score.degrade) for e in effects_of(one)))
        return texts_in([part.table() for part in parts if isinstance(part, Plugin)])

    def relocated(self, copies: Mapping[str, str]) -> "RunSpec":
        """With its plug-ins' files in other places."""
        return (
            RunSpec.from_settings(with_files(self.settings(), lambda text: copies.get(text, text))) if copies else self
        )

    def keys(self, data_digest: str, weights_digest: str) -> list[str]:
        """For each section, a hash of all in it that decides the result; digests stand in for paths."""
        settings, sources = self.settings(), sources_of(self.encoder)
        parts = [part.table() | {"source": sources.index(source_of(part))} for part in parts_of(self.encoder)]
        for part in (part for part in parts if not is_plugin(part["kind"])):
            part.pop("weights", None), part.pop("model", None)
        decided = {
            "dataset": [data_digest, self.dataset.normalize, AUDIO_VERSION],
            "encoder": [parts, weights_digest, [part.version for part in parts_of(self.encoder)]],
            "head": [settings["head"], self.head.version],
            "augment": [settings["augment"], [effect.version for effect in effects_of(self.augment)]],
            "train": [
                {k: v for k, v in settings["train"].items() if k != "device" and v != "auto"},
                self.train.version,
            ],
            "score": [
                settings["score"],
                self.score.version,
                [e.version for a in self.score.degrade for e in effects_of(a)],
            ],
        }
        return [digest(decided[section], 16) for section in SECTIONS]

    def id(self, keys: Sequence[str]) -> str:
        return digest([keys, self.seed, self.fold], length=12)
