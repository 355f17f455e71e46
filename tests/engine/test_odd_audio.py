"""Files as people really have them, and formats that would give a label away."""

import os
import struct

import numpy as np
import pytest
from scipy import signal

from genre_engine import SAMPLE_RATE
from genre_engine.audio import survey as survey_module
from genre_engine.audio.bandwidth import bandwidth_of
from genre_engine.audio.cache import audio_of
from genre_engine.audio.decode import decode
from genre_engine.cache import shards
from genre_engine.datasets import list_dataset
from genre_engine.datasets.check import check_data
from genre_engine.spec.datasets import Unlabelled
from tests.support import samples_of, write_encoded, write_music, write_wav

MUSIC = samples_of("synthetic:jazz/0")
HALVES = np.split(MUSIC[: 5 * SAMPLE_RATE], 2)


def assert_follows(audio, source=MUSIC[: 5 * SAMPLE_RATE]):
    assert len(audio) == pytest.approx(len(source), rel=0.05)
    for start in (SAMPLE_RATE // 2, 4 * SAMPLE_RATE):
        part, near = audio[start : start + 8000], source[start - 4000 : start + 12_000]
        lag = signal.correlate(near, part, "valid").argmax()
        assert np.corrcoef(near[lag : lag + 8000], part)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("name", "codec", "first", "second"),
    [
        ("a.ac3", "ac3", (48_000, "3.0", 192_000), (48_000, "2.1", 192_000)),
        ("a.ogg", "libopus", (48_000, "mono", 32_000), (48_000, "mono", 96_000)),
        ("a.ogg", "flac", (44_100, "stereo", 0), (22_050, "mono", 0)),
    ],
)
def test_streams_in_a_row_are_each_read_with_their_own_settings(tmp_path, name, codec, first, second):
    parts = [
        write_encoded(tmp_path / name, half, codec, *own).read_bytes()
        for half, own in zip(HALVES, (first, second), strict=True)
    ]
    (tmp_path / name).write_bytes(b"".join(parts))
    assert_follows(samples_of(tmp_path / name))


def test_a_big_endian_wav_with_an_extensible_header_is_read(tmp_path):
    samples = np.rint(MUSIC * 2**31).astype(">i4").tobytes()
    layout = struct.pack(">4sIHHIIHHHHIH14x", b"fmt ", 40, 0xFFFE, 1, SAMPLE_RATE, 4 * SAMPLE_RATE, 4, 32, 22, 32, 4, 1)
    body = b"WAVE" + layout + struct.pack(">4sI", b"data", len(samples)) + samples
    (tmp_path / "a.wav").write_bytes(struct.pack(">4sI", b"RIFX", len(body)) + body)
    np.testing.assert_allclose(samples_of(tmp_path / "a.wav"), MUSIC, atol=1e-4)


def test_a_big_endian_wav_is_read(tmp_path):
    samples = np.rint(MUSIC * 32767).astype(">i2").tobytes()
    layout = struct.pack(">4sIHHIIHH", b"fmt ", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16)
    body = b"WAVE" + layout + struct.pack(">4sI", b"data", len(samples)) + samples
    (tmp_path / "a.wav").write_bytes(struct.pack(">4sI", b"RIFX", len(body)) + body)
    np.testing.assert_allclose(samples_of(tmp_path / "a.wav"), MUSIC, atol=1e-4)


def ape_tag(key, value):
    item = struct.pack("<II", len(value), 2 * key.startswith(b"Cover")) + key + b"\0" + value
    edge = b"APETAGEX" + struct.pack("<III", 2000, len(item) + 32, 1)
    return edge + struct.pack("<I8x", 0xA0000000) + item + edge + struct.pack("<I8x", 0x80000000)


def test_trailing_tags_give_their_artist_and_their_cover_art_is_no_audio(tmp_path):
    path = write_encoded(tmp_path / "a.mp3", MUSIC, "mp3")
    clean, content = samples_of(path), path.read_bytes()
    version_1 = b"TAG" + bytes(30) + "Björk".encode("latin-1").ljust(30, b"\0") + bytes(65)
    cover = ape_tag(b"Cover Art (Front)", np.random.default_rng(0).bytes(900_000))
    for tags in (version_1, ape_tag(b"ARTIST", "Björk".encode()), cover + version_1):
        path.write_bytes(content + tags)
        assert decode(str(path), len).artist == "Björk"
        np.testing.assert_array_equal(samples_of(path)[: len(clean) - 2000], clean[:-2000])
        assert len(samples_of(path)) == pytest.approx(len(clean), abs=2000)


def test_a_damaged_packet_costs_only_itself(tmp_path):
    path = write_encoded(tmp_path / "a.m4a", MUSIC[: 5 * SAMPLE_RATE], "aac")
    content = path.read_bytes()
    for seed in range(40):
        middle = len(content) // 2
        path.write_bytes(content[:middle] + np.random.default_rng(seed).bytes(600) + content[middle + 600 :])
        assert len(samples_of(path)) > 4.7 * SAMPLE_RATE


@pytest.mark.parametrize("level", [-1, -0.7])
def test_channels_of_opposite_polarity_do_not_cancel(tmp_path, level):
    audio = samples_of(write_wav(tmp_path / "a.wav", np.stack([MUSIC, level * MUSIC], 1)))
    np.testing.assert_allclose(audio, (1 - level) / 2 * MUSIC, atol=1e-4)


def test_audio_in_other_containers_is_listed_and_read(tmp_path):
    for suffix, codec in (("mkv", "pcm_s16le"), ("mov", "aac"), ("avi", "pcm_s16le"), ("tta", "tta")):
        write_encoded(tmp_path / f"d/a.{suffix}", MUSIC[: 5 * SAMPLE_RATE], codec)
    tracks = list_dataset(Unlabelled(path=str(tmp_path / "d"))).tracks
    assert len(tracks) == 4
    for track in tracks:
        assert_follows(samples_of(track.source))


def test_a_file_that_crashes_the_decoder_stops_no_other(tmp_path, monkeypatch):
    (tmp_path / "crashing.py").write_text(
        "import os\nfrom genre_engine.audio.cache import decoded\n"
        "def decode_chunk(tracks):\n"
        "    return len([os._exit(1) if track.name == 'mid/1.wav' else decoded(track) for track in tracks])\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(survey_module, "_decode_chunk", __import__("crashing").decode_chunk)
    found = check_data(write_music(tmp_path / "d", tracks=4), 2)
    assert (found.skipped, found.refusal) == ({"mid/1.wav": "crashes the decoder"}, "")


def test_one_recording_under_two_genres_is_left_out(tmp_path):
    root = write_music(tmp_path / "d")
    write_wav(root / "bass/song.wav", MUSIC)
    write_encoded(root / "mid/again.mp3", MUSIC, "mp3")
    found = check_data(root, 0)
    assert found.skipped.keys() == {"bass/song.wav", "mid/again.mp3"}
    assert sum(bool(track.split) for track in found.tracks) == 18


def noise(seed):
    return signal.lfilter([0.05], [1, -0.9], np.random.default_rng(seed).normal(size=2 * SAMPLE_RATE)).astype(
        np.float32
    )


def test_a_hard_cut_off_is_a_bandwidth_and_a_dull_timbre_or_a_tone_is_not():
    hard = signal.sosfilt(signal.ellip(12, 0.1, 90, 5000, fs=SAMPLE_RATE, output="sos"), noise(0))
    dull = signal.sosfilt(signal.butter(4, 2500, fs=SAMPLE_RATE, output="sos"), noise(0))
    whistle = noise(0) / 1000 + np.sin(np.arange(2 * SAMPLE_RATE))
    found = [bandwidth_of(np.rint(audio * 32767).astype(np.float32), SAMPLE_RATE) for audio in (hard, dull, whistle)]
    assert found == [pytest.approx(5100, abs=200), 11_025, 11_025]


def test_a_bandwidth_that_predicts_the_genre_is_taken_from_all_files(tmp_path):
    for number in range(8):
        write_wav(tmp_path / f"d/wide/{number}.wav", noise(number))
        write_encoded(tmp_path / f"d/narrow/{number}.flac", noise(9 + number), "flac", 11_025)
    found = check_data(tmp_path / "d", 0)
    assert found.bandwidth_hz == pytest.approx(5000, abs=300)
    assert found.caveats == ("no artists known",)
    assert any("All audio is low-passed" in notice for notice in found.notices)
    spectra = {}
    for track in found.tracks:
        audio = audio_of(track)
        assert len(audio) == 2 * SAMPLE_RATE
        spectra.setdefault(track.genre, []).append(signal.welch(audio.clip(0, len(audio)), nperseg=256)[1])
    narrow, wide = (10 * np.log10(np.mean(own, 0)) for own in spectra.values())
    assert np.abs(narrow - wide).max() < 3


def test_a_bit_rate_that_predicts_the_genre_is_a_caveat_and_one_that_does_not_is_none(tmp_path):
    for number in range(16):
        for name, genre in (("telling", number % 2), ("mixed", number // 8)):
            write_encoded(
                tmp_path / f"{name}/{genre}/{number}.mp3", noise(number), "mp3", bit_rate=(16_000, 64_000)[number % 2]
            )
    telling, mixed = (check_data(tmp_path / name, 0) for name in ("telling", "mixed"))
    assert telling.bandwidth_hz
    assert "leaky: formats give genres away" in telling.caveats
    assert (mixed.giveaways, mixed.bandwidth_hz, mixed.caveats) == ([], 0, ("no artists known",))


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_audio_that_was_damaged_in_the_cache_is_decoded_again(tmp_path, share):
    (track,) = list_dataset(Unlabelled(path=str(write_wav(tmp_path / "d/a.wav", MUSIC).parent))).tracks
    audio_of(track)
    samples, ((path, stat),) = audio_of(track).samples.copy(), shards()
    with path.open("r+b") as file:
        file.seek(int(share * stat.st_size))
        file.write(b"\x55" * 40)
    os.utime(path, (0, 0))
    np.testing.assert_array_equal(audio_of(track).samples, samples)
