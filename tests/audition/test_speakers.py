import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

from genre_engine import SAMPLE_RATE
from genre_engine.spec.augments import Gain, Radio
from genretui import api
from genretui.audition import speakers
from genretui.audition.mixer import Mixer
from genretui.audition.playback import Route, Wish
from genretui.audition.previews import Request, track_from
from tests.support import cli, tone, until


def test_what_comes_out_of_portaudio_is_what_was_rendered(alsa):
    with api.Audition() as session:
        assert session.connect(Route.default()).where == "speakers: default"
        for augment in (Radio(), Gain(gain_db=20.0)):
            preview = session.render(Request(track_from(None), augment))
            session.load(preview)
            session.play()
            until(lambda: session.heard.ended == session.wish.start)
            left, right = np.fromfile(alsa, "<f4").reshape(-1, 2).T
            expected = preview.augmented.audio / max(1, preview.augmented.peak)
            # PortAudio leads with silence, and each end of a preview is faded.
            sound, faded = left[np.flatnonzero(left)[0] - 1 :][: len(expected)], SAMPLE_RATE // 100
            np.testing.assert_allclose(sound[faded:-faded], expected[faded:-faded], atol=1e-6)
            assert np.array_equal(left, right)
            assert np.abs(left).max() <= 1
        assert preview.augmented.peak > 2


def test_the_command_line_plays_each_preview_of_a_grid(alsa):
    said = cli("audition", "--augment", "distortion amount=0.1,0.9", "--seconds", "1").stderr
    assert "speakers: default" in said
    assert "2/2 jazz/synthetic-jazz-00: distortion amount=0.9" in said
    assert np.fromfile(alsa, "<f4").any()
    assert 'no one output that matches "nope"' in cli("audition", "--device", "nope", status=2).stderr


def test_without_portaudio_there_is_one_line_and_the_browser(tmp_path, monkeypatch):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (line,) = cli("audition", "--speakers", status=2).stderr.splitlines()
    assert "install libportaudio2, or listen in the browser" in line
    with api.Audition() as session:
        assert session.connect(Route()).where == "browser"


def test_switching_keeps_the_position_and_never_clicks():
    a = tone(50, 1, 1).astype(np.float32)
    b, mixer, blocks = -a, Mixer(SAMPLE_RATE, a), []
    mixer.loop = True
    for wanted in [a, b, a, *[b] * 300, None, None, None]:
        mixer.wanted = wanted
        blocks.append(mixer.block(100))
    played = np.concatenate(blocks)
    assert np.abs(np.diff(played)).max() < 2 * np.abs(np.diff(a)).max()
    np.testing.assert_array_equal(played[1000:30_000], np.tile(b, 2)[1000:30_000])
    assert mixer.is_over
    assert played[-1] == 0


class StubbornDevice:
    """A stand-in for sounddevice, with one device that only does 48 kHz."""

    PortAudioError = CallbackStop = type("Signal", (Exception,), {})

    def query_devices(self, *chosen):
        device = {"name": "USB", "index": 0, "max_output_channels": 1, "default_samplerate": 48_000.0}
        return device if chosen else [device]

    def check_output_settings(self, **settings):
        raise self.PortAudioError

    def OutputStream(self, **settings):
        self.stream = SimpleNamespace(start=lambda: None, active=True, **settings)
        return self.stream


@pytest.mark.parametrize("how", ["ends", "stalls"])
def test_a_device_gets_its_own_rate_and_is_missed_when_unplugged(monkeypatch, how):
    monkeypatch.setitem(sys.modules, "sounddevice", driver := StubbornDevice())
    monkeypatch.setattr(speakers, "_STALL_SECONDS", 0.5)
    square, output = np.sign(tone(441, 1)).astype(np.float32), speakers.Speakers(None)
    output.apply(Wish(start=1, playing=True), {0: square, 1: square})
    block = np.zeros((24_000, 1), np.float32)
    driver.stream.callback(block, len(block))
    assert np.abs(np.fft.rfft(block[:, 0])).argmax() * 2 == pytest.approx(441, abs=2)
    assert 0.9 < np.abs(block).max() <= 1
    assert (np.abs(block) == 1).mean() < 0.01
    assert (output.heard().playing, output.heard().position) == (True, 0.5)
    driver.stream.active = how != "ends"
    time.sleep(0.6 * (how == "stalls"))
    assert not output.heard().playing
    assert "USB stopped taking sound; plug it in again" in output.heard().problem
