"""Settings of the data sets."""

import math
from typing import Literal

from pydantic import field_validator

from genre_engine.spec.base import Spec, setting

_LEAKY = '"shuffled-segments" is leaky: it puts pieces of one song on both sides.'


class _Dataset(Spec):
    kind: str
    normalize: Literal["off", "peak"] = setting("off", 'With "peak", every track is scaled to full scale.')

    @property
    def is_leaky(self) -> bool:
        return getattr(self, "split", "") == "shuffled-segments"

    @property
    def has_labels(self) -> bool:
        return not isinstance(self, _Unlabelled)


class Demo(_Dataset):
    """Synthetic little pieces in five styles, made on the spot."""

    kind: Literal["demo"] = "demo"
    pieces: int = setting(16, "Pieces in each style: half for training, a quarter each for the rest.", 4, 1000)


class Gtzan(_Dataset):
    """GTZAN's ten genres, in the original or the Kaggle layout."""

    kind: Literal["gtzan"] = "gtzan"
    path: str = setting(..., "The folder that holds the genre folders, genres/ or Data/.")
    split: Literal["fault-filtered", "shuffled-segments"] = setting(
        "fault-filtered", f"The published 443 / 197 / 290 split. {_LEAKY}"
    )


class Fma(_Dataset):
    """The Free Music Archive's clips, by their top genre."""

    kind: Literal["fma"] = "fma"
    path: str = setting(..., "The folder that holds fma_metadata/, and fma_small/ or fma_medium/.")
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


class Mtat(_Unlabelled):
    """MagnaTagATune's clips without their tags, for pre-training."""

    kind: Literal["mtat"] = "mtat"
    path: str = setting(..., "The folder that holds the folders 0 to f.")


class OwnDataset(_Dataset):
    """A data set whose split, where it gives none, is made here."""

    path: str
    fractions: tuple[float, float, float] = setting(
        (0.7, 0.15, 0.15), "Shares of training, validation and test tracks, where the data gives no split."
    )
    split_seed: int = setting(0, "Decides a split that is made here; seeds does not.", 0, 2**32 - 1)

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


class Csv(OwnDataset):
    """A manifest with the columns path and genre, and optionally artist and split."""

    kind: Literal["csv"] = "csv"
    path: str = setting(..., "The manifest. Relative paths in it start from its folder.")


DatasetSpec = Demo | Gtzan | Fma | Folder | Csv | Mtat | Unlabelled
