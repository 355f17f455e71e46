"""What a network file system does differently, by stand-ins for its errors."""

import errno
import os

import numpy as np
import pytest

from genre_engine import cache
from genre_engine.audio.cache import audio_of
from genre_engine.datasets.digests import file_digest
from genre_engine.datasets.tracks import Track
from genretui import api
from tests.support import tone, write_wav


@pytest.fixture
def track(tmp_path):
    path = write_wav(tmp_path / "a.wav", tone(441, 3))
    return Track("a", str(path), "", digest=file_digest(path))


def test_a_shard_that_vanishes_under_its_reader_is_made_again(track):
    audio = audio_of(track)
    expected = audio.clip(30_000, 1000)
    ((shard, _),) = cache.shards()
    os.truncate(shard, 0)  # like a deletion on another node, this kills a process that has the file mapped
    shard.unlink()
    np.testing.assert_array_equal(audio.clip(30_000, 1000), expected)
    assert shard.exists()


@pytest.mark.parametrize("call", ["pread", "replace"])
def test_a_stale_handle_while_a_shard_is_read_or_written_costs_nothing(track, monkeypatch, call):
    audio, real = audio_of(track), getattr(os, call)
    expected = audio.samples

    def stale_once(*arguments):
        monkeypatch.setattr(os, call, real)
        raise OSError(errno.ESTALE, "Stale file handle")

    cache.clear(["audio"])
    monkeypatch.setattr(os, call, stale_once)
    np.testing.assert_array_equal(audio.samples, expected)
    np.testing.assert_array_equal(audio_of(track).samples, expected)
    assert getattr(os, call) is real


def test_a_run_is_removed_while_its_log_is_open(released_store, open_files_stay):
    first, second, *_ = (run.id for run in api.Catalog(released_store).runs.values() if not run.is_pretraining)
    with api.RunFolder(released_store, first).log.open():
        api.remove(released_store, [first])
        assert first not in api.Catalog(released_store).runs
        assert list(released_store.scratch.glob("removed-*/.nfs*"))
    api.remove(released_store, [second])
    assert not list(released_store.scratch.glob("removed-*"))
