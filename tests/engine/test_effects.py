from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from genre_engine import SAMPLE_RATE
from genre_engine.audio.mel import MelDecibels
from genre_engine.augment.batch import augment
from genre_engine.augment.draws import draw_steps
from genre_engine.spec.augments import Clmr, Delay, Filter, Radio, applied_by_default
from genre_engine.spec.base import settings_of
from genre_engine.spec.grid import expand_section
from genre_engine.spec.phrases import parse_phrase
from genre_engine.spec.run import KINDS
from tests.support import tone

NOISE = np.random.default_rng(0).normal(0, 0.2, 30_000).astype(np.float32)


def steps_for(phrase, view=0):
    return draw_steps(applied_by_default(expand_section("augment", parse_phrase(phrase), "")[0]), 0, "track", view)


def applied(phrase, audio=NOISE):
    return augment(torch.tensor(np.array([audio]), dtype=torch.float32), [steps_for(phrase)])[0].numpy()


def rms(audio):
    return np.sqrt(np.mean(np.square(audio)))


def test_distortion_is_its_formula():
    driven = np.tanh(11 * NOISE)
    np.testing.assert_allclose(applied("distortion amount=0.5"), driven * rms(NOISE) / rms(driven), atol=1e-6)
    assert np.array_equal(applied("distortion amount=0"), NOISE)


def test_compression_is_its_formula():
    compressed = applied("compression threshold_db=-20 ratio=4", [0.05, 0.1, 0.5, -0.9])
    np.testing.assert_allclose(compressed, [0.05, 0.1, 0.2, -0.3], atol=1e-7)


@pytest.mark.parametrize("band", [(200, 4000), (300, 3000), (20, 40), (20, 11_000), (10_980, 11_000)])
def test_radio_is_scipys_filter(band):
    expected = signal.sosfilt(signal.butter(4, band, "bandpass", fs=SAMPLE_RATE, output="sos"), NOISE)
    np.testing.assert_allclose(applied(f"radio low_hz={band[0]} high_hz={band[1]} noise=0"), expected, atol=2e-5)


def test_radio_adds_its_noise_and_clips():
    assert rms(applied("radio noise=0.02") - applied("radio noise=0")) == pytest.approx(0.02, rel=0.02)
    assert np.abs(applied("radio", 50 * NOISE)).max() == 1


@pytest.mark.parametrize("mode", ["highpass", "lowpass"])
def test_filter_is_scipys(mode):
    expected = signal.sosfilt(signal.butter(2, 900, mode, fs=SAMPLE_RATE, output="sos"), NOISE)
    np.testing.assert_allclose(applied(f"filter mode={mode} {mode}_hz=900"), expected, atol=2e-5)


def test_the_simple_effects_are_their_formulas():
    np.testing.assert_allclose(applied("polarity + gain gain_db=-20"), -NOISE / 10, atol=1e-7)
    assert rms(applied("noise level=0.1") - NOISE) == pytest.approx(0.02, rel=0.03)
    delayed = np.concatenate([np.zeros(4410), NOISE[:-4410]])
    np.testing.assert_allclose(applied("delay delay_ms=200"), (NOISE + 0.5 * delayed) / 2, atol=1e-7)


def peak_hz(audio):
    return np.abs(np.fft.rfft(audio * np.hanning(len(audio)), 20 * SAMPLE_RATE)).argmax() / 20


@pytest.mark.parametrize("hz", [82, 440, 3000])
@pytest.mark.parametrize("semitones", [-24, -7, -0.37, 3.21, 7, 12])
def test_pitch_is_within_ten_cents(hz, semitones):
    cents = 1200 * np.log2(peak_hz(applied(f"pitch semitones={semitones}", tone(hz, 2))) / hz)
    assert cents == pytest.approx(100 * semitones, abs=10)


def test_pitch_folds_no_treble_back():
    spectrum = np.abs(np.fft.rfft(applied("pitch semitones=7", tone(440, 1) + tone(9000, 1)) * np.hanning(SAMPLE_RATE)))
    assert spectrum[1000:].max() < spectrum.max() / 100


@pytest.mark.parametrize(("rate", "silent_from"), [(0.8, 1.25), (1.25, 0.8)])
def test_stretch_moves_time_and_keeps_the_pitch(rate, silent_from):
    stretched = applied(f"stretch rate={rate}", np.concatenate([tone(440, 1), tone(0, 1)]))
    assert peak_hz(stretched[:15_000]) == pytest.approx(440, abs=1)
    edge = int(silent_from * SAMPLE_RATE)
    assert rms(stretched[edge - 3000 : edge - 2000]) > 20 * rms(stretched[edge + 2000 : edge + 8000])


def test_formant_moves_the_envelope_and_keeps_the_harmonics():
    voice = sum(tone(hz, 1, 0.001 + 0.03 * np.exp(-(((hz - 2000) / 700) ** 2))) for hz in range(100, 11_000, 100))
    voice = voice + NOISE[:SAMPLE_RATE] / 50
    power = np.abs(np.fft.rfft(applied("formant semitones=7", voice))) ** 2
    assert np.average(np.arange(len(power)), weights=power) == pytest.approx(3000, abs=250)
    assert power[::100].sum() > 0.9 * power.sum()
    np.testing.assert_allclose(applied("formant semitones=0")[1024:], NOISE[1024:], atol=5e-3)


def test_masks_blank_their_part_of_the_mel_image():
    def image(phrase):
        return MelDecibels()(torch.from_numpy(applied(phrase)[None]))[0].numpy()

    masked = applied("time-mask share=0.2 position=0.5")
    assert np.flatnonzero(masked != NOISE).tolist() == list(range(12_000, 18_000))
    drop = np.median(image("none") - image("frequency-mask share=0.25 position=1"), axis=1)
    assert drop[98:].min() > 30
    assert np.abs(drop[:94]).max() < 1


def test_clmr_is_its_seven_effects_with_their_own_p():
    kinds = Counter(step.kind for view in range(1000) for step in steps_for("clmr", view))
    expected = {"polarity": 800, "noise": 10, "gain": 300, "filter": 800, "delay": 300, "pitch": 600, "reverb": 600}
    assert kinds == pytest.approx(expected, abs=45)
    assert [step.kind for step in draw_steps(Clmr(p=0), 0, "track", 0, always=True)] == list(expected)
    assert draw_steps(Clmr(p=0), 0, "track", 0) == ()


@pytest.mark.parametrize("kind", list(KINDS["augment"])[1:])
def test_silence_full_scale_and_the_ends_of_each_range_stay_finite(kind):
    drawn = [setting for setting in settings_of(KINDS["augment"][kind]).values() if setting.form == "drawn"]
    ends = [{"low_hz": 10_980, "high_hz": 11_000}, {"low_hz": 20, "high_hz": 40}] if kind == "radio" else []
    ends += [{s.name: end} for s in drawn for end in (s.low, s.high) if not (kind == "radio" and s.unit)]
    audio = torch.from_numpy(np.stack([0 * NOISE, np.sign(NOISE), 1 + 0 * NOISE, 1e-30 * NOISE])[:, :5000])
    for values in ends or [{}]:
        steps = draw_steps(KINDS["augment"][kind](**values), 0, "track", 0, always=True)
        assert augment(audio, [steps] * len(audio)).isfinite().all(), values


@pytest.mark.parametrize("semitones", [-7, 0.5, 12])
def test_pitch_moves_a_tone_and_keeps_its_time(semitones):
    shifted = applied(f"pitch semitones={semitones}", np.concatenate([tone(440, 1), tone(0, 1)]))
    assert np.abs(np.fft.rfft(shifted)).argmax() / 2 == pytest.approx(440 * 2 ** (semitones / 12), abs=1)
    assert rms(shifted[18_000:20_000]) > 20 * rms(shifted[26_000:])


def test_reverb_follows_its_controls():
    def tail(settings):
        return applied(f"reverb {settings}", np.eye(1, 2 * SAMPLE_RATE)[0])[SAMPLE_RATE // 4 :]

    full = tail("reverberance=90 room_size=90 damping=0")
    assert rms(full) > 3 * rms(tail("reverberance=10 room_size=90 damping=0"))
    assert rms(full) > 3 * rms(tail("reverberance=90 room_size=10 damping=0"))
    assert rms(np.diff(full)) > 3 * rms(np.diff(tail("reverberance=90 room_size=90 damping=99")))


def test_a_batch_is_its_clips_one_by_one():
    phrases = [*KINDS["augment"], "filter + radio low_hz=100..900", "radio + gain"]
    steps = [steps_for(phrase, view) for phrase in phrases for view in range(3)]
    audio = torch.from_numpy(np.stack([np.roll(NOISE, row) * (row % 3) for row in range(len(steps))]))
    together = augment(audio, steps)
    assert together.isfinite().all()
    for row, own in enumerate(steps):
        torch.testing.assert_close(together[row], augment(audio[row : row + 1], [own])[0], atol=1e-5, rtol=0)


@given(st.integers(0, 99), st.text(max_size=4))
def test_the_clips_of_a_low_p_are_among_those_of_a_high_one(seed, track):
    for view in range(8):
        low, high = (draw_steps(Radio(p=p), seed, track, view) for p in (0.2, 0.8))
        assert low in ((), high)


def test_draws_cover_their_ranges():
    def draws(effect):
        return [dict(step.values) for view in range(2000) for step in draw_steps(effect, 0, "track", view)]

    assert len(draws(Radio(p=0.2))) == pytest.approx(400, abs=50)
    assert {values["delay_ms"] for values in draws(Delay(p=1))} == {200, 250, 300, 350, 400, 450}
    cut_offs = [values["highpass_hz"] for values in draws(Filter(p=1)) if "highpass_hz" in values]
    assert len(cut_offs) == pytest.approx(1000, abs=70)
    assert 200 <= min(cut_offs) < 210 < 1190 < max(cut_offs) <= 1200
