"""Settings of the data sets."""

import math
from typing import Literal

from pydantic import field_validator

from genre_engine.spec.base import Spec, setting


class _Dataset(Spec):
    kind: str
    normalize: Literal["off", "peak"] = setting("off", 'With "peak", every track is scaled to full scale.')


class Demo(_Dataset):
    """Synthetic little pieces in five styles, made on the spot."""

    kind: Literal["demo"] = "demo"
    pieces: int = setting(16, "Pieces in each style: half for training, a quarter each for the rest.", 4, 1000)


class Gtzan(_Dataset):
    """GTZAN's ten genres, in the original or the Kaggle layout."""

    kind: Literal["gtzan"] = "gtzan"
    path: str = setting(..., "The folder that holds the genre folders, genres/ or Data/.")
    split: Literal["fault-filtered"] = setting("fault-filtered", "The published 443 / 197 / 290 split.")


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


DatasetSpec = Demo | Gtzan | Folder | Csv
