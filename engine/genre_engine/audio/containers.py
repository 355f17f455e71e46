"""What FFmpeg gets wrong or leaves unread in some containers, worked out from the file's own bytes."""

import contextlib
import io
import itertools
import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import mutagen
import soundfile
from mutagen.apev2 import APEv2
from mutagen.id3 import ID3
from mutagen.ogg import OggPage

_ID3V1_BYTES, _APE_FOOTER_BYTES = 128, 32
_APE_HAS_HEADER = 1 << 31
_OGG_FIRST_PAGE = b"OggS\0\2"


@dataclass(frozen=True)
class Section:
    """A part of a file that FFmpeg can open as if it were the whole."""

    path: str
    byte_range: tuple[int, int] | None = None  # None is the whole file
    is_big_endian: bool = False  # a RIFX file, whose samples FFmpeg takes for little-endian ones

    @property
    def url(self) -> str:
        if self.byte_range is None:
            return f"file:{self.path}"
        return "subfile,,start,{},end,{},,:file:{}".format(*self.byte_range, self.path)


def sections_of(path: str) -> list[Section]:
    """The sections that hold the file's audio, in order.

    A chained Ogg file, such as a radio rip, has one for each link, since each has a codec set-up of its own.
    An APEv2 tag is cut off, since FFmpeg would look for audio frames in its cover art.
    """
    with Path(path).open("rb") as file:
        if not file.seek(0, io.SEEK_END):
            return [Section(path)]
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            end = _start_of_ape_tag(content)
            starts = [0, *_later_ogg_links(content)] if content[:4] == b"OggS" else [0]
            if len(starts) == 1 and end == len(content):
                return [Section(path, is_big_endian=content[:4] == b"RIFX")]
    return [Section(path, byte_range) for byte_range in itertools.pairwise([*starts, end])]


def _start_of_ape_tag(content: mmap.mmap) -> int:
    """The file's length if it does not end in one. An ID3v1 tag may follow it."""
    for end in (len(content), len(content) - _ID3V1_BYTES):
        footer = content[max(0, end - _APE_FOOTER_BYTES) : end]
        if len(footer) == _APE_FOOTER_BYTES and footer.startswith(b"APETAGEX"):
            size, _, flags = struct.unpack_from("<III", footer, 12)
            if (start := end - size - _APE_FOOTER_BYTES * bool(flags & _APE_HAS_HEADER)) > 0:
                return int(start)
    return len(content)


def _later_ogg_links(content: mmap.mmap) -> Iterator[int]:
    """Where each link after the first starts. The first pages of one link's streams follow each other directly."""
    at = end_of_previous = 0
    while (at := content.find(_OGG_FIRST_PAGE, at)) >= 0:
        content.seek(at)
        with contextlib.suppress(mutagen.MutagenError, EOFError):
            if OggPage(content).sequence == 0:
                if at != end_of_previous:
                    yield at
                end_of_previous = content.tell()
        at += 1


def artist_in_trailing_tags(path: str) -> str:
    """From an APEv2 or ID3v1 tag. FFmpeg reads neither in an mp3 file that also has an ID3v2 tag."""
    with contextlib.suppress(mutagen.MutagenError):
        tags = APEv2(path)
        if artists := tags.get("Artist") or tags.get("Album Artist"):
            return str(artists).replace("\0", "; ")
    with contextlib.suppress(mutagen.MutagenError):
        return str(ID3(path).get("TPE1", "")).replace("\0", "; ")
    return ""


@contextlib.contextmanager
def opened_rifx(path: str) -> Iterator[soundfile.SoundFile]:
    """A big-endian WAV file. libsndfile refuses its extensible header, so it is shown the plain format tag."""
    with Path(path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as content:
        tag = content.find(b"fmt ", 0, 1 << 16) + 8
        if content[tag : tag + 2] == b"\xff\xfe":
            subformat = content[tag + 24 : tag + 28]
            content[tag : tag + 2] = bytes([0, max(subformat)])  # writers differ in the byte order of this number
        with soundfile.SoundFile(content) as sound:
            yield sound
