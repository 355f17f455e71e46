import ctypes.util

import pytest


@pytest.fixture
def alsa(tmp_path, monkeypatch):
    """Gives real PortAudio a default device of the test's own making, and returns the file that it writes."""
    if not ctypes.util.find_library("portaudio") or not ctypes.util.find_library("asound"):
        pytest.skip("PortAudio with ALSA is not installed (Debian: libportaudio2)")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GENRETUI_AUDIO", "speakers")
    recording = tmp_path / "speakers.raw"
    (tmp_path / ".asoundrc").write_text(
        f'pcm.!default {{ type file; slave.pcm "null"; file "{recording}"; format "raw" }}'
    )
    return recording
