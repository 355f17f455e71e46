import os
import struct
from pathlib import Path

import av
import librosa
import numpy as np
import pytest
import torch

from genre_engine import SAMPLE_RATE
from genre_engine.audio.cache import audio_of, decode_all, readable
from genre_engine.audio.crops import random_start, segment_starts
from genre_engine.audio.decode import UnreadableAudio, decode
from genre_engine.audio.fingerprints import Fingerprints
from genre_engine.audio.mel import MelDecibels
from genre_engine.cache import prune, shards
from genre_engine.datasets import load_dataset
from genre_engine.errors import InputError
from genre_engine.spec.datasets import Demo, Folder, Gtzan, Unlabelled
from tests.support import tone, write_music, write_wav


def test_mono_is_the_mean_and_the_rate_is_converted(tmp_path):
    left = tone(440, 30, 0.8, 44_100)
    audio = decode(str(write_wav(tmp_path / "a:b.wav", np.stack([left, 0 * left], 1), 44_100)))
    np.testing.assert_allclose(audio[200:-200], tone(440, 30, 0.4)[200:-200], atol=2e-4)


def test_tags_in_a_legacy_encoding_are_no_obstacle(tmp_path):
    path = write_wav(tmp_path / "tagged.wav", tone(440, 1))
    clean, content = decode(str(path)), path.read_bytes()
    tags = b"LIST" + struct.pack("<I", 18) + b"INFOINAM" + struct.pack("<I", 6) + "Björk\0".encode("latin-1")
    path.write_bytes(b"RIFF" + struct.pack("<I", len(content) + len(tags) - 8) + content[8:36] + tags + content[36:])
    np.testing.assert_array_equal(decode(str(path)), clean)


def test_real_formats_are_read(real_data):
    for path in (real_data / "formats").iterdir():
        if path.name in ("test1_empty.wav", "multiple_images.mp3"):
            with pytest.raises(UnreadableAudio):
                decode(str(path))
        else:
            assert len(decode(str(path))) > SAMPLE_RATE / 10, path.name


def test_a_file_over_the_limit_is_refused(tmp_path):
    with pytest.raises(UnreadableAudio, match="limit of 3 hours"):
        decode(str(write_wav(tmp_path / "long.wav", np.zeros(11_000), rate=1)))


def test_mel_is_librosas():
    audio = decode("synthetic:rock/0")[: 5 * SAMPLE_RATE]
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


def test_the_cache_keeps_quiet_audio_and_outlives_damage(tmp_path):
    dataset = load_dataset(Folder(path=str(write_music(tmp_path / "d", tracks=3))))
    assert len(list(decode_all(dataset.tracks, 2))) == len(shards()) == 9
    for size, (path, _) in enumerate(shards()):
        os.truncate(path, 5 * size)
    for track in dataset.tracks:
        exact = decode(track.source)
        np.testing.assert_allclose(audio_of(track).clip(0, len(exact)), exact, atol=np.abs(exact).max() / 60_000)
    assert np.abs(audio_of(track).clip(0, len(exact), "peak")).max() == pytest.approx(1)


def test_a_corrupt_file_is_left_out_but_a_changed_one_is_an_error(tmp_path):
    root = write_music(tmp_path / "d")
    (root / "mid/bad.wav").write_bytes(b"not audio")
    dataset, faults = readable(load_dataset(Folder(path=str(root))))
    assert (len(dataset.tracks), list(faults)) == (18, ["mid/bad.wav"])
    assert "mid/bad.wav" in dataset.notices[0]
    shards()[0][0].unlink()
    for track in dataset.tracks:
        write_wav(root / track.name, tone(1))
    with pytest.raises(InputError, match="changed after"):
        readable(dataset)


def test_pruning_takes_the_least_recently_used_that_nobody_holds(monkeypatch):
    tracks = load_dataset(Demo(pieces=4)).tracks[:4]
    for track in tracks:
        audio_of(track)
    paths = [path for path, _ in shards()]
    for age, path in enumerate(paths[:3]):
        os.utime(path, (age, age))
    monkeypatch.setenv("GENRETUI_CACHE_GB", str(2.5 * paths[0].stat().st_size / 1e9))
    prune()
    assert [path for path, _ in shards()] == paths[2:]
    monkeypatch.setenv("GENRETUI_CACHE_GB", "0")
    prune()
    assert [path for path, _ in shards()] == paths[3:]


def test_a_fingerprint_knows_a_recording_in_another_codec_and_no_other(real_data, tmp_path):
    tracks = load_dataset(Gtzan(path=str(real_data / "gtzan"))).tracks[::31]
    for track in tracks[:10]:
        with av.open(tmp_path / Path(track.name).with_suffix(".m4a").name, "w") as file:
            stream = file.add_stream("aac", 44_100, layout="mono", bit_rate=48_000)
            frame = av.AudioFrame.from_ndarray(decode(track.source)[None, :500_000] / 2, "flt", "mono")
            frame.sample_rate = SAMPLE_RATE
            file.mux([*stream.encode(frame), *stream.encode()])
    copies = load_dataset(Unlabelled(path=str(tmp_path))).tracks
    assert Fingerprints.of(copies).heard(tracks) == list(tracks[:10])
