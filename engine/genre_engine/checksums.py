"""Checksums that show whether a file is still as we wrote it. They detect damage, not forgery."""

import zlib
from collections.abc import Buffer
from pathlib import Path

_BLOCK_BYTES = 1 << 20


def checksum(*parts: Buffer) -> int:
    """The CRC-32 of the parts joined."""
    value = 0
    for part in parts:
        value = zlib.crc32(part, value)
    return value


def file_checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            value = zlib.crc32(block, value)
    return value
