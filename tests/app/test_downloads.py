"""`data get`, against a server on 127.0.0.1."""

import hashlib
import io
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from typer.testing import CliRunner

from genre_engine.datasets import downloads
from genre_engine.datasets.gtzan import fault_filtered
from genre_engine.errors import InputError
from genre_engine.spec.datasets import data_root
from genretui import api
from genretui.cli import app
from tests.support import write_fma


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * self.server.takes_ranges
        self.server.starts.append(start)
        content = self.server.files[self.path[1:]][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: self.server.hangs_up_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch):
    """`get(name, files)` serves the files in place of the published ones, and runs the command."""
    server = HTTPServer(("127.0.0.1", 0), Mirror)
    server.starts, server.hangs_up_after, server.takes_ranges = [], None, True
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def get(name, files, *, published=None):
        server.files, sums = files, {n: hashlib.sha256(c).hexdigest() for n, c in (published or files).items()}
        archives = tuple(
            replace(one, size=1, unpacked_size=1, parts={a: f"sha256:{sums[a.split('/')[-1]]}" for a in one.parts})
            for one in downloads.DOWNLOADS[name].archives
        )
        monkeypatch.setitem(downloads.DOWNLOADS, name, replace(downloads.DOWNLOADS[name], archives=archives))
        arguments = ["data", "get", name, "--mirror", f"http://127.0.0.1:{server.server_port}"]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    server.get = get
    yield server
    server.shutdown()
    server.server_close()


def tarred(names):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as tar:
        link = tarfile.TarInfo("genres/link")
        link.type, link.linkname = tarfile.SYMTYPE, "../../.."
        tar.addfile(link)
        for name in names:
            (member := tarfile.TarInfo(name)).size = len(name)
            tar.addfile(member, io.BytesIO(name.encode()))
    return {"genres.tar.gz": out.getvalue()}


def zipped(root, pattern):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as archive:
        for path in root.glob(pattern):
            archive.write(path, path.relative_to(root))
    return out.getvalue()


@pytest.fixture(scope="module")
def gtzan():
    return tarred(f"genres/{n.split('.')[0]}/{dot}{n}.wav" for n in fault_filtered() for dot in ("", "._"))


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_broken_download_goes_on_and_is_then_found_without_a_path(mirror, gtzan, takes_ranges):
    mirror.hangs_up_after, mirror.takes_ranges = 5000, takes_ranges
    with pytest.raises(OSError, match="run this again"):
        mirror.get("gtzan", gtzan)
    assert not (data_root() / "gtzan").exists()
    mirror.hangs_up_after = None
    assert "Licence: none; for research only" in mirror.get("gtzan", gtzan).output
    assert len(api.plan(api.load_preset("gtzan-quick")).datasets[0].tracks) == 930
    assert len([path for path in data_root().rglob("*") if not path.is_dir() or path.is_symlink()]) == 930
    assert "already there" in mirror.get("gtzan", gtzan).output
    assert mirror.starts == [0, 5000 * takes_ranges]


def test_a_wrong_checksum_or_an_escaping_name_leaves_nothing(mirror, gtzan, tmp_path):
    with pytest.raises(OSError, match="published checksum"):
        mirror.get("gtzan", tarred(["genres/a.wav"]), published=gtzan)
    with pytest.raises(OSError, match="outside its folder"):
        mirror.get("gtzan", tarred(["genres/../../../../../escaped.wav"]))
    assert not list(tmp_path.rglob("*.wav"))


def test_a_small_disk_is_refused_before_any_download(monkeypatch):
    monkeypatch.setattr(downloads, "free_bytes", lambda path: 20e9)
    with pytest.raises(InputError, match=r"needs 50.9 GB .* has 20.0 GB free"):
        downloads.get(downloads.DOWNLOADS["fma-medium"], print, "http://127.0.0.1:1")
    assert not data_root().exists()


def test_fmas_two_zips_and_magnatagatunes_three_parts(mirror, tmp_path):
    splits = ("training", "validation", "test")
    fma = write_fma(tmp_path / "fma", [(n, "small", splits[n % 3], ("Folk", "Rock")[n % 2], n) for n in range(6)])
    mirror.get("fma-medium", {f"{name}.zip": zipped(fma, f"{name}/**/*") for name in ("fma_metadata", "fma_medium")})
    assert len(api.plan(api.load_preset("dash-fma")).datasets[0].tracks) == 6
    whole = zipped(fma / "fma_medium", "*/*")
    mirror.get("mtat", {f"mp3.zip.00{n + 1}": whole[400 * n : 400 * (n + 1) if n < 2 else None] for n in range(3)})
    assert len(api.plan(api.load_preset("clmr-mtat")).datasets[0].tracks) == 6


def test_a_download_leaves_nothing_behind_on_nfs(mirror, open_files_stay):
    assert mirror.get("gtzan", tarred(["genres/rock/a.wav"])).exit_code == 0
    assert [path.name for path in data_root().iterdir()] == ["gtzan"]
