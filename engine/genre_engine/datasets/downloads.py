"""Getting the public data sets: each archive is checked and unpacked aside, then moved into place whole."""

import fcntl
import hashlib
import http.client
import shutil
import tarfile
import urllib.error
import urllib.request
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from genre_engine.errors import InputError
from genre_engine.files import free_bytes, remove_folder, replacing
from genre_engine.spec.datasets import data_root

# What is being done, the bytes done, and the bytes in all.
Progress = Callable[[str, int, int], object]
_BLOCK = 1 << 20


@dataclass(frozen=True)
class Archive:
    parts: dict[str, str]  # each address's checksum, as "algorithm:digits"; joined, they are one zip or tar
    size: float  # bytes
    unpacked_size: float
    inner: str  # the folder in it that is wanted
    folder: str  # where that goes, under the data folder

    @property
    def path(self) -> Path:
        return (data_root() / self.folder).resolve()


@dataclass(frozen=True)
class Download:
    credit: str
    licence: str
    setting: str  # how a preset then names it
    archives: tuple[Archive, ...]

    @property
    def missing(self) -> list[Archive]:
        return [one for one in self.archives if not (one.path.is_dir() and any(one.path.iterdir()))]


def _fma(name: str, sha1: str, size: float, unpacked_size: float) -> Archive:
    return Archive(
        {f"https://os.unil.cloud.switch.ch/fma/{name}.zip": f"sha1:{sha1}"}, size, unpacked_size, name, f"fma/{name}"
    )


_GTZAN = (
    "https://huggingface.co/datasets/marsyas/gtzan/resolve/d2146561ecc7df707d9e6b8318885fe6a39668a2/data/genres.tar.gz"
)
_MTAT = "https://mirg.city.ac.uk/datasets/magnatagatune/mp3.zip"
_FMA_METADATA = _fma("fma_metadata", "f0df49ffe5f2a6008d7dc83c6915b31835dfe733", 0.36e9, 1.6e9)
_FMA = (
    "FMA (Defferrard et al., 2017)",
    "the metadata is CC BY 4.0, and each clip has its artist's licence; for research",
)
DOWNLOADS = {
    "gtzan": Download(
        "GTZAN (Tzanetakis and Cook, 2002)",
        "none; for research only",
        'kind = "gtzan"',
        (
            Archive(
                {_GTZAN: "sha256:b28cc067ff6199bd826f5d1a6931458586d64acae7f44b2e882b7a97af057531"},
                *(1.23e9, 1.4e9, "genres", "gtzan"),
            ),
        ),
    ),
    "fma-small": Download(
        *_FMA,
        'kind = "fma"',
        (_FMA_METADATA, _fma("fma_small", "ade154f733639d52e35e32f5593efe5be76c6d70", 7.7e9, 8.2e9)),
    ),
    "fma-medium": Download(
        *_FMA,
        'kind = "fma" and subset = "medium", "14" or "small"',
        (_FMA_METADATA, _fma("fma_medium", "c67b69ea232021025fca9231fc1c7c1a063ab50b", 23.8e9, 25.5e9)),
    ),
    "mtat": Download(
        "MagnaTagATune (Law et al., 2009)",
        "Magnatune's music is CC BY-NC-SA; not for commercial use",
        'kind = "mtat"',
        (
            Archive(
                {
                    f"{_MTAT}.001": "sha256:f857fe185968773058cc71662c2ef5d8f2d4b7338e3c122cfd52f82dcb9760b9",
                    f"{_MTAT}.002": "sha256:fc2e1ec441755556ed1398b1808f1b08b6034372f8bc27394510c0c58cdb52ce",
                    f"{_MTAT}.003": "sha256:83a689824c17e82f6eb81cdbc4e4ca239a4cfc1fb41f1a5c80b861caec90450f",
                },
                *(3e9, 3.2e9, "", "mtat"),
            ),
        ),
    ),
}


def _workshop(archive: Archive) -> Path:
    return archive.path.with_name(f".{archive.path.name}.download")


def get(download: Download, progress: Progress, mirror: str | None = None) -> None:
    """An interrupted download goes on where it stopped. `mirror` is an address that has the same files."""
    had = sum(file.stat().st_size for one in download.missing for file in _workshop(one).rglob("*"))
    needed = sum(one.unpacked_size for one in download.missing) + max((one.size for one in download.missing), default=0)
    home = download.archives[-1].path.parent
    if download.missing and needed - had > (free := free_bytes(home)):
        raise InputError(
            f"it needs {(needed - had) / 1e9:.1f} GB while it unpacks but {home} has {free / 1e9:.1f} GB free; "
            "free some space, or set GENRETUI_DATA to a folder on another disk"
        )
    for archive in download.missing:
        (workshop := _workshop(archive)).mkdir(parents=True, exist_ok=True)
        with (workshop / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another `genretui data get` is fetching {archive.path}") from None
            files, whole = [], workshop / "whole"
            for address, checksum in () if whole.exists() else archive.parts.items():
                name = address.rpartition("/")[2]
                files.append(workshop / f"{name}.part")
                _fetch(f"{mirror.rstrip('/')}/{name}" if mirror else address, checksum, files[-1], progress)
            shutil.rmtree(unpacked := workshop / "unpacked", ignore_errors=True)
            _unpack(whole if whole.exists() else _joined(files), unpacked, progress)
            (unpacked / archive.inner).rename(archive.path)
        remove_folder(workshop)  # only now that its lock is closed, as NFS requires


def _fetch(address: str, checksum: str, file: Path, progress: Progress) -> None:
    (algorithm, _, digits), name = checksum.partition(":"), file.stem
    with file.open("a+b") as saved:
        saved.seek(0)
        digest = hashlib.file_digest(saved, lambda: hashlib.new(algorithm))
        if digest.hexdigest() == digits:
            return
        try:
            request = urllib.request.Request(
                address, headers={"Range": f"bytes={saved.tell()}-"} if saved.tell() else {}
            )
            with urllib.request.urlopen(request, timeout=60) as response:
                if response.status != http.HTTPStatus.PARTIAL_CONTENT:
                    digest = hashlib.new(algorithm)
                    saved.truncate(saved.seek(0))
                total = saved.tell() + int(response.headers.get("Content-Length", 0))
                while block := response.read(_BLOCK):
                    digest.update(block)
                    saved.write(block)
                    progress(f"downloading {name}", saved.tell(), total)
                if saved.tell() < total:
                    raise ConnectionError("the connection closed early")
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError, ValueError) as error:
            if getattr(error, "code", 0) != http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise OSError(
                    0, f"cannot download {address} ({getattr(error, 'reason', error)}); run this again to go on"
                ) from None
    if digest.hexdigest() != digits:
        file.unlink()
        raise OSError(0, f"{address} does not have the published checksum, so it was discarded; try again")


def _joined(files: list[Path]) -> Path:
    if len(files) == 1:
        return files[0]
    with replacing(whole := files[0].with_name("whole")) as joined:
        for file in files:
            with file.open("rb") as part:
                shutil.copyfileobj(part, joined, _BLOCK)
    for file in files:
        file.unlink()
    return whole


def _members(file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Plain files only: a tar's links and devices are passed over."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as zipped:
            yield from ((member.filename, zipped.open(member)) for member in zipped.infolist() if not member.is_dir())
        return
    file.seek(0)
    with tarfile.open(fileobj=file, mode="r|*") as tar:
        yield from ((m.name, content) for m in tar if m.isfile() and (content := tar.extractfile(m)))


def _unpack(archive: Path, folder: Path, progress: Progress) -> None:
    with archive.open("rb") as file:
        for name, content in _members(file):
            if (inner := PurePosixPath(name)).is_absolute() or ".." in inner.parts:
                raise OSError(0, f"the archive holds {name}, which would land outside its folder")
            if not inner.name.startswith("._"):
                (folder / inner).parent.mkdir(parents=True, exist_ok=True)
                with content, (folder / inner).open("wb") as target:
                    shutil.copyfileobj(content, target, _BLOCK)
                progress("unpacking", file.tell(), archive.stat().st_size)
