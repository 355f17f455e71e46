import shutil
import socket
from urllib.parse import urlsplit

import aiohttp
import numpy as np
import psutil
import pytest
from playwright.async_api import async_playwright

from genre_engine import SAMPLE_RATE
from genretui import api
from genretui.audition.playback import Route
from tests.support import cli, tone, write_wav
from tests.tui.driving import opened

# Notes each sound that the page starts.
SPY = """
window.started = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when, offset) {
  window.started.push({ when, offset, buffer: this.buffer });
  start.call(this, when, offset);
};
"""
LAST = """() => {
  const { when, offset, buffer } = window.started.at(-1);
  return { origin: when - offset, rate: buffer.sampleRate, samples: [...buffer.getChannelData(0).slice(1000, 9000)] };
}"""


@pytest.fixture
async def tab():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed (Debian: chromium)")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = await browser.new_page()
        await page.add_init_script(SPY)
        yield page
        await browser.close()


async def test_keys_in_the_tui_play_the_right_audio_in_the_page(tab, released_store, tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.7 2222")
    requested = []
    tab.on("request", lambda request: requested.append(request.url))
    hostile = write_wav(tmp_path / "<img src=x onerror=alert(1)> [live].wav", tone(440, 20))

    async def hears(take):
        await user.until(lambda: session.heard.playing and session.heard.serial == session.wish.serial)
        sound = await tab.evaluate(LAST)
        assert sound["rate"] == SAMPLE_RATE
        np.testing.assert_allclose(sound["samples"], take.audio[1000:9000], atol=1e-4)
        return sound["origin"]

    async with opened(released_store) as user:
        await user.press("4")
        await user.sees("LUFS", "No sound yet: open the page")
        session = user.app.screen.session
        port = urlsplit(session.heard.address).port
        await user.sees(session.heard.address, f"ssh -L {port}:127.0.0.1:{port} -N -p 2222 ", "@192.0.2.7")
        await user.press("space")
        assert "playing" not in user.screen
        await tab.goto(session.heard.address)
        await tab.mouse.click(5, 5)
        origin = await hears(session.preview.augmented)
        await user.sees("▶ playing")
        await user.press("b")
        loops = (await hears(session.preview.original) - origin) / 5
        assert loops == pytest.approx(round(loops), abs=1e-5)  # the same position
        await user.press("b", "down", "right", "right")
        await user.until(lambda: "low_hz=300" in session.preview.drawn)
        await hears(session.preview.augmented)
        await user.press("m")
        await user.sees("loudness matched (+")
        assert session.wish.gains[1] / session.wish.gains[0] == pytest.approx(session.preview.matching_gain)

        await user.press("t")
        await user.pick("A file")
        await user.answer(str(hostile))
        await user.sees(hostile.name)
        await user.until(lambda: session.wish.title == hostile.name)
        await hears(session.preview.augmented)
        assert await tab.text_content("#title") == hostile.name
        assert await tab.locator("img").count() == 0

        await user.press("B", "x")
        blind = user.app.screen.test
        await hears((session.preview.original, session.preview.augmented)[blind.hidden])
        assert await tab.text_content("#label") == "X"
        assert "LUFS" not in user.screen
        for _ in range(12):
            await user.press(("left", "right")[blind.hidden])
        await user.sees("You can hear it: 12 of 12")
        await user.press("escape", "g", "1")
        await user.sees("augment 2        radio", "300 Hz", "2 cells")
        await user.press("down", "tab", "tab", "down", "h")
        await user.until(lambda: len(session.preview.augmented.audio) == 110_250 and "synthetic" in session.wish.title)
        await hears(session.preview.augmented)

        await user.press("3", "down", "down", "enter")
        await user.sees("misclassified")
        wrong = user.app.screen.query_one("#mistakes").current
        await user.press("h")
        await user.until(lambda: session.wish.title == wrong.track and session.is_on)
        await hears(session.preview.original)
        await user.press("space")
        await user.sees("■ stopped")
        await user.press("space")
        await user.sees("▶ playing")
        await tab.close()
        await user.sees("No sound yet")
        await user.press("escape")
        await user.sees("misclassified")
    assert all(url.startswith((f"http://127.0.0.1:{port}/", "data:")) for url in requested)


async def test_only_the_page_is_served_and_only_with_the_token_and_the_right_host(tab):
    with api.Audition() as session:
        address = session.connect(Route("browser", port=0)).address
        root, token = address.split("?")
        assert (await tab.goto(root)).status == 403
        async with aiohttp.ClientSession() as client:

            async def status(url, **headers):
                async with client.get(url, headers=headers) as response:
                    return response.status

            assert [await status(address), await status(address, Host="localhost:9000")] == [200, 200]
            for url in (root, f"{root}?token=", f"{root}?token=é", address[:-1], f"{root}sound"):
                assert await status(url) == 403
            assert await status(address, Host="example.org") == 403
            assert await status(f"{root}sound?{token}", Origin="http://example.org") == 403
            for path in ("page.html", "browser.py", "..%2Fapi.py"):
                assert await status(f"{root}{path}?{token}") == 404
        listening = [c.laddr for p in psutil.Process().children() for c in p.net_connections() if c.status == "LISTEN"]
        assert ("127.0.0.1", urlsplit(address).port) in listening
        assert address != session.connect(Route("browser", port=urlsplit(address).port)).address


def test_a_busy_port_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (line,) = cli("audition", "--port", taken.getsockname()[1], status=2).stderr.splitlines()
    assert "in use" in line
    assert "choose another" in line
