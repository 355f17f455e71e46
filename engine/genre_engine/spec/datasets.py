"""Settings of the data sets."""

import math
import os
from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator, model_validator

from genre_engine.spec.base import Spec, Table, setting

# As the name of a manifest's column: find it by its heading and its values.
AUTO = "auto"
MOST_FOLDS = 50
_LEAKY = '"shuffled-segments" is leaky: it puts pieces of one song on both sides.'


def data_root() -> Path:
    """Where the public data sets are put, and looked for."""
    return Path(os.environ.get("GENRETUI_DATA") or "~/data").expanduser().absolute()


class _Dataset(Spec):
    kind: str
    normalize: Literal["off", "peak"] = setting("off", 'With "peak", every track is scaled to full scale.')

    @property
    def is_leaky(self) -> bool:
        return getattr(self, "split", "") == "shuffled-segments"

    @property
    def has_labels(self) -> bool:
        return not isinstance(self, _Unlabelled)


class _Labelled(_Dataset):
    folds: int = setting(
        1,
        "Above 1, cross-validation: each fold takes a turn as test, or as validation where the test is given.",
        1,
        MOST_FOLDS,
    )


class _Public(_Dataset):
    """A data set that `data get` downloads, and that is then found without a path."""

    @model_validator(mode="before")
    @classmethod
    def _where_it_was_put(cls, table: Table) -> Table:
        folder = data_root() / cls.model_fields["kind"].default
        return {"path": str(folder)} | table if any(folder.glob("[!.]*")) else table


class Demo(_Labelled):
    """Synthetic little pieces in five styles, made on the spot."""

    kind: Literal["demo"] = "demo"
    pieces: int = setting(16, "Pieces in each style: half for training, a quarter each for the rest.", 4, 1000)


class Gtzan(_Labelled, _Public):
    """GTZAN's ten genres, in the original or the Kaggle layout."""

    kind: Literal["gtzan"] = "gtzan"
    path: str = setting(
        ..., "The folder that holds the genre folders, genres/ or Data/; not needed after `genretui data get gtzan`."
    )
    split: Literal["fault-filtered", "shuffled-segments"] = setting(
        "fault-filtered", f"The published 443 / 197 / 290 split. {_LEAKY}"
    )


class Fma(_Labelled, _Public):
    """The Free Music Archive's clips, by their top genre."""

    kind: Literal["fma"] = "fma"
    path: str = setting(
        ...,
        "The folder that holds fma_metadata/ and the audio's; not needed after `genretui data get fma-small`.",
    )
    subset: Literal["small", "medium", "14"] = setting("small", '"14" is 100 tracks each of 14 of medium\'s genres.')
    split: Literal["by-artist", "shuffled-segments"] = setting(
        "by-artist", f'The official split; for "14", one made here. {_LEAKY}'
    )

    @field_validator("subset", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        return "14" if value == 14 else value


class _Unlabelled(_Dataset):
    path: str


class Unlabelled(_Unlabelled):
    """All the audio under a folder, for pre-training."""

    kind: Literal["unlabelled"] = "unlabelled"
    path: str = setting(..., "The folder that holds the audio, at any depth.")


class Mtat(_Unlabelled, _Public):
    """MagnaTagATune's clips without their tags, for pre-training."""

    kind: Literal["mtat"] = "mtat"
    path: str = setting(..., "The folder that holds the folders 0 to f; not needed after `genretui data get mtat`.")


class OwnDataset(_Labelled):
    """A data set whose split, where it gives none, is made here."""

    path: str
    fractions: tuple[float, float, float] = setting(
        (0.7, 0.15, 0.15), "Shares of training, validation and test tracks, where the data gives no split."
    )
    split_seed: int = setting(0, "Decides a split that is made here; seeds does not.", 0, 2**32 - 1)
    by_artist: bool = setting(True, "Keep an artist's tracks on one side of a split that is made here.")
    by_song: bool = setting(True, "Keep files named like song3_1 and song3_2 on one side, as pieces of one song.")
    equalize_bandwidth: bool = setting(
        True, "Where the files' bandwidth predicts their genre, low-pass all of them at the bandwidth that they share."
    )

    def table(self) -> Table:
        """The settings that few data sets need are written only where they were changed."""
        rare = ("by_song", "equalize_bandwidth", "artist", "split_column", "fold_column")
        fields = type(self).model_fields
        return {key: value for key, value in super().table().items() if key not in rare or value != fields[key].default}

    @field_validator("fractions", mode="before")
    @classmethod
    def _as_tuple(cls, value: object) -> object:
        return tuple(value) if isinstance(value, list) else value

    @field_validator("fractions")
    @classmethod
    def _as_shares(cls, parts: tuple[float, ...]) -> tuple[float, ...]:
        whole = 100 if sum(parts) > 2 else 1
        if min(parts) <= 0 or not math.isclose(sum(parts), whole, rel_tol=0.011):
            raise ValueError("not shares of a whole")
        return tuple(part / whole for part in parts)


class Folder(OwnDataset):
    """One subfolder for each genre, with or without train/, valid/ and test/ above them."""

    kind: Literal["folder"] = "folder"
    path: str = setting(..., "The folder that holds the genre folders.")


def _column(role: str) -> Any:
    help = f'The column that gives each track\'s {role}; "{AUTO}" finds it, and "" takes none.'
    return setting(AUTO, help, 0, 200, form="text")


class Csv(OwnDataset):
    """A manifest with the columns path and genre, and optionally the artist, the split and the fold."""

    kind: Literal["csv"] = "csv"
    path: str = setting(..., "The manifest. Relative paths in it start from its folder.")
    artist: str = _column("artist")
    split_column: str = _column("split")
    fold_column: str = _column("fold")


DatasetSpec = Demo | Gtzan | Fma | Folder | Csv | Mtat | Unlabelled
