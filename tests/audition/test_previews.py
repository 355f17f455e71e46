import io
from dataclasses import replace

import numpy as np
import pyloudnorm
import pytest
import torch
from scipy.io import wavfile

from genre_engine import SAMPLE_RATE
from genre_engine.audio.cache import audio_of
from genre_engine.compute import Compute
from genre_engine.training.clips import clips_of
from genre_engine.training.features import Features
from genretui import api
from genretui.audition.abx import TRIALS, Abx
from genretui.audition.previews import Request, track_from
from tests.support import cli, tone, write_wav


def test_what_is_heard_is_what_the_encoder_gets_whatever_its_p(tmp_path):
    chain = "augment={chain=[{kind='radio',low_hz={min=100,max=900},p=1},{kind='pitch',p=1},{kind='reverb',p=1}]}"
    (run,) = api.plan(api.load_preset("demo", [chain, "head.kind=linear", "seeds=3"])).runs
    features, received = Features(run.spec, run.weights, Compute("cpu", 1)), []
    features.encoder = replace(
        features.encoder, encode=lambda audio: received.append(audio[0]) or torch.zeros(len(audio), 1)
    )
    track = run.dataset.part("train")[5]
    features.of(track, clips_of(run.spec, track, len(audio_of(track)))[2:3])
    never = type(run.spec.augment)(chain=tuple(step.model_copy(update={"p": 0.0}) for step in run.spec.augment.chain))
    with api.Audition() as session:
        preview = session.render(Request(track, never, 3, 2, run.spec.encoder.clip_samples))
        assert np.array_equal(preview.augmented.audio, received[0].numpy())
        assert "pitch semitones=" in preview.drawn

        (tmp_path / "notes.mp3").write_text("not audio")
        with pytest.raises(api.InputError, match=r"notes\.mp3 cannot be read as audio"):
            session.render(Request(track_from(tmp_path / "notes.mp3"), never))
        silent = session.render(Request(track_from(write_wav(tmp_path / "s.wav", tone(0, 0.01))), never, samples=None))
        assert (silent.original.loudness, silent.matching_gain) == (None, 1)


def test_a_whole_file_is_written_without_loudness_matching_unless_asked(tmp_path):
    stereo = np.stack([tone(440, 8, 0.8, 44_100)] * 2, 1)
    source = write_wav(tmp_path / "in.wav", stereo, 44_100)
    cli("audition", source, "--augment", "compression threshold_db=-20 ratio=4 p=0", "-o", "out.wav")
    rate, audio = wavfile.read(tmp_path / "out.wav")
    assert (rate, audio.shape) == (SAMPLE_RATE, (8 * SAMPLE_RATE,))
    assert audio[500:-500].max() == pytest.approx(0.1 + 0.7 / 4, abs=1e-3)
    options = ["--augment", "gain gain_db=-12", "--match-loudness", "--rate", "44100", "-o", "-"]
    rate, matched = wavfile.read(io.BytesIO(cli("audition", source, *options, text=False, input=b"").stdout))
    meter = pyloudnorm.Meter(rate)
    assert meter.integrated_loudness(matched) == pytest.approx(meter.integrated_loudness(stereo[:, 0]), abs=0.1)


def test_a_preset_gives_a_folder_of_its_distinct_sounds(tmp_path):
    cli("audition", "--preset", "augmentation-study", "-o", "previews")
    files = sorted((tmp_path / "previews").iterdir())
    assert [file.name for file in files[:2]] == ["00-original.wav", "01-distortion_amount=0.5.wav"]
    assert len(files) == len({file.read_bytes() for file in files}) == 10


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--augment", "raido"], 'did you mean "radio"'),
        (["--augment", "radio low_hz=5000 high_hz=3000"], "must be below high_hz (3000)"),
        (["--augment", "radio 300"], "as in 'radio low_hz=300'"),
        (["missing.wav"], "No such file"),
        (["-o", "out.mp3"], "must end in .wav"),
        (["in.wav", "-o", "./in.wav"], "the file being read"),
    ],
)
def test_bad_input_says_why(tmp_path, arguments, said):
    before = write_wav(tmp_path / "in.wav", tone(440)).read_bytes()
    assert said in cli("audition", *arguments, status=2).stderr
    assert (tmp_path / "in.wav").read_bytes() == before


@pytest.mark.parametrize(("wrong", "verdict"), [(2, "You can hear it: 10 of 12 right, p = 0.019."), (3, "No evidence")])
def test_abx_gives_the_binomial_verdict(wrong, verdict):
    test = Abx()
    for trial in range(TRIALS + 3):
        test.answer(test.hidden ^ (trial < wrong))
    assert test.verdict.startswith(verdict)
