import os
import struct
import tracemalloc
from pathlib import Path

import librosa
import numpy as np
import pytest
import torch

from genre_engine import SAMPLE_RATE
from genre_engine.audio.cache import audio_of
from genre_engine.audio.crops import random_start, segment_starts
from genre_engine.audio.decode import UnreadableAudio, decode
from genre_engine.audio.fingerprints import Fingerprints
from genre_engine.audio.mel import MelDecibels
from genre_engine.audio.room import check_room, undecoded
from genre_engine.audio.survey import survey
from genre_engine.cache import clear, prune, shards, size_of
from genre_engine.datasets import list_dataset, load_dataset
from genre_engine.datasets.digests import file_digest
from genre_engine.datasets.tracks import Track
from genre_engine.errors import InputError
from genre_engine.spec.datasets import Demo, Folder, Gtzan, Unlabelled
from tests.support import samples_of, tone, write_encoded, write_music, write_wav


def test_mono_is_the_mean_and_the_rate_is_converted(tmp_path):
    left = tone(440, 30, 0.8, 44_100)
    audio = samples_of(str(write_wav(tmp_path / "a:b.wav", np.stack([left, 0 * left], 1), 44_100)))
    np.testing.assert_allclose(audio[200:-200], tone(440, 30, 0.4)[200:-200], atol=2e-4)


def test_tags_in_a_legacy_encoding_are_no_obstacle(tmp_path):
    path = write_wav(tmp_path / "tagged.wav", tone(440, 1))
    clean, content = samples_of(str(path)), path.read_bytes()
    tags = b"LIST" + struct.pack("<I", 18) + b"INFOIART" + struct.pack("<I", 6) + "Björk\0".encode("latin-1")
    path.write_bytes(b"RIFF" + struct.pack("<I", len(content) + len(tags) - 8) + content[8:36] + tags + content[36:])
    np.testing.assert_array_equal(samples_of(str(path)), clean)
    assert decode(str(path), len).artist == "Björk"


@pytest.mark.parametrize("codec", ["flac", "mp3"])
def test_an_unfinished_download_is_damaged(tmp_path, codec):
    path = write_encoded(tmp_path / f"a.{codec}", np.random.default_rng(0).normal(0, 0.1, 20 * SAMPLE_RATE), codec)
    content, tenth = path.read_bytes(), path.stat().st_size // 10
    path.write_bytes(content[:tenth] + bytes(8 * tenth) + content[9 * tenth :])
    with pytest.raises(UnreadableAudio, match="damaged"):
        samples_of(path)


def test_a_file_that_only_its_suffix_can_explain_is_read_once_that_is_right(tmp_path):
    path, size = write_encoded(tmp_path / "d/a.mp3", tone(440), "mp3"), 3 << 20
    cover = b"ID3\4\0\0" + bytes(size >> shift & 127 for shift in (21, 14, 7, 0)) + bytes(size)
    path.write_bytes(cover + path.read_bytes())
    for name in ("a.m4a", "a.mp3"):
        path = path.rename(path.with_name(name))
        (facts,) = survey(list_dataset(Unlabelled(path=str(path.parent))).tracks, 1).files.values()
    assert not facts.fault


def test_real_formats_are_read(real_data):
    for path in (real_data / "formats").iterdir():
        if path.name in ("test1_empty.wav", "multiple_images.mp3"):
            with pytest.raises(UnreadableAudio):
                samples_of(str(path))
        else:
            assert len(samples_of(str(path))) > SAMPLE_RATE / 10, path.name


def test_a_file_over_the_limit_is_refused(tmp_path):
    with pytest.raises(UnreadableAudio, match="limit of 3 hours"):
        samples_of(str(write_wav(tmp_path / "long.wav", np.zeros(11_000), rate=1)))


def test_mel_is_librosas():
    audio = samples_of("synthetic:rock/0")[: 5 * SAMPLE_RATE]
    power = librosa.feature.melspectrogram(y=audio, sr=SAMPLE_RATE, n_fft=2048, hop_length=512, n_mels=128)
    ours = MelDecibels()(torch.from_numpy(np.stack([audio, audio / 100])))
    for clip in ours:
        np.testing.assert_allclose(clip, librosa.power_to_db(power, ref=np.max, top_db=80), atol=0.02)


def test_a_clip_a_little_short_still_gives_six_segments():
    size = 5 * SAMPLE_RATE
    assert segment_starts(660_000, size) == [0, size, 2 * size, 3 * size, 4 * size, 660_000 - size]
    assert len(segment_starts(661_794, 59_049)) == 11
    assert segment_starts(100, size) == [0]
    starts = {random_start(size + 3, size, 0, "track", view) for view in range(99)}
    assert starts == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout"),
    [
        ("é [1].FLAC", "flac", 44_100, "stereo"),
        ("a.au", "pcm_s16be", 32_000, "mono"),
        ("a.aiff", "pcm_s24be", 96_000, "5.1"),
        ("a.wav", "pcm_f64le", 48_000, "7.1"),
        ("a.m4a", "alac", 44_100, "stereo"),
    ],
)
def test_the_same_music_in_any_form_gives_the_same_features(tmp_path, name, codec, rate, layout):
    music = samples_of("synthetic:jazz/0")[: 5 * SAMPLE_RATE]
    plain = samples_of(write_wav(tmp_path / "plain.wav", music))
    other = samples_of(write_encoded(tmp_path / name, music, codec, rate, layout).rename(tmp_path / "wrong.mp3"))
    # Resampling takes off the top 5% of the band.
    mels = MelDecibels()(torch.from_numpy(np.stack([plain, other])))[:, :124]
    assert (mels[0] - mels[1]).abs().mean() < 0.02


def test_the_cache_keeps_quiet_audio_and_outlives_damage(tmp_path):
    dataset = load_dataset(Folder(path=str(write_music(tmp_path / "d", tracks=3))))
    survey(dataset.tracks, 2)
    assert len(shards()) == 9
    for number, (path, stat) in enumerate(shards()):
        os.truncate(path, (stat.st_size - 1) * number // 8)
    for track in dataset.tracks:
        exact = samples_of(track.source)
        np.testing.assert_allclose(audio_of(track).clip(0, len(exact)), exact, atol=np.abs(exact).max() / 60_000)
    assert np.abs(audio_of(track).clip(0, len(exact), "peak")).max() == pytest.approx(1)


def test_a_file_that_changes_is_decoded_again_but_not_under_a_queued_run(tmp_path):
    spec = Folder(path=str(write_music(tmp_path / "d", tracks=3)))
    track = load_dataset(spec).tracks[0]
    assert len(audio_of(track)) == 3 * SAMPLE_RATE
    write_wav(Path(track.source), tone(440, 2))
    assert len(audio_of(load_dataset(spec).tracks[0])) == 2 * SAMPLE_RATE
    clear(["audio"])
    with pytest.raises(InputError, match="changed after"):
        audio_of(track)


def test_a_long_file_takes_less_memory_than_its_samples(tmp_path, monkeypatch):
    monkeypatch.setattr("genre_engine.audio.cache._SPOOL_BYTES", 1 << 20)
    monkeypatch.setattr("genre_engine.audio.marks.LONGEST", 10 * SAMPLE_RATE)
    path = write_wav(tmp_path / "long.wav", np.tile(tone(441, 1), 1200))
    tracemalloc.start()
    audio = audio_of(Track("long", str(path), "", digest=file_digest(path)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(audio) == 1200 * SAMPLE_RATE
    assert peak < audio.samples.nbytes / 2


def test_the_budget_holds_and_takes_the_least_recently_used(monkeypatch):
    tracks = load_dataset(Demo(pieces=4)).tracks[:6]
    first = audio_of(tracks[0])
    monkeypatch.setenv("GENRETUI_CACHE_GB", str((budget := 3.5 * size_of()) / 1e9))
    for age, track in enumerate(tracks[1:]):
        for path, stat in shards():
            os.utime(path, (age, stat.st_mtime - 10))
        audio_of(tracks[0]), audio_of(track)
        assert size_of() <= budget
    assert undecoded(tracks) == list(tracks[1:4])
    monkeypatch.setenv("GENRETUI_CACHE_GB", "0")
    np.testing.assert_array_equal(audio_of(tracks[1]).samples, audio_of(tracks[1]).samples)
    prune()
    assert not shards()
    assert first.samples.any()


def test_a_decode_that_would_fill_the_disk_is_refused(music, monkeypatch):
    tracks = load_dataset(Folder(path=str(music))).tracks
    needed = 18 * 3 * 2 * SAMPLE_RATE
    monkeypatch.setattr("genre_engine.audio.room.free_bytes", lambda path: 1.1 * needed)
    check_room(tracks)
    monkeypatch.setattr("genre_engine.audio.room.free_bytes", lambda path: 0.9 * needed)
    with pytest.raises(InputError, match="needs about 2 MB"):
        survey(tracks, 1)
    assert not shards()


def test_a_fingerprint_knows_a_recording_in_another_codec_or_cut_and_no_other(real_data, tmp_path):
    tracks = load_dataset(Gtzan(path=str(real_data / "gtzan"))).tracks[::31]
    for number, track in enumerate(tracks[:10]):
        write_encoded(
            tmp_path / f"d/{number}.m4a", samples_of(track.source)[number * 9999 : 500_000] / 2, "aac", bit_rate=48_000
        )
    copies = load_dataset(Unlabelled(path=str(tmp_path / "d"))).tracks
    assert Fingerprints.of(copies).heard(tracks) == list(tracks[:10])
