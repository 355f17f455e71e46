"""Digests and random draws, both pure functions of where they are used."""

import hashlib
import json
import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

Place = str | int
RUN_ID = re.compile(r"[0-9a-f]{12}")


def digest(value: object, length: int = 32) -> str:
    """Hex digits that identify any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def keyed_bits(*where: Place) -> int:
    """64 random bits that depend on `where` alone."""
    return int.from_bytes(hashlib.blake2b(ascii(where).encode(), digest_size=8).digest())


@lru_cache(maxsize=1024)  # every cell of a grid makes the same draws for a track
def keyed_uniform(*where: Place) -> float:
    """A draw from [0, 1)."""
    return (keyed_bits(*where) >> 11) / 2**53


def keyed_generator(*where: Place) -> "np.random.Generator":
    """A stream of draws, the same on every device."""
    import numpy as np

    return np.random.default_rng(keyed_bits(*where))
