"""Every screen as text. GENRETUI_UPDATE_SNAPSHOTS=1 writes them anew; read the diff before keeping it."""

import os
from pathlib import Path

import pytest

from genretui import api
from genretui.audition.playback import Heard
from tests.tui.driving import opened

BROWSER = Heard(
    where="browser",
    waiting="open the page",
    address="http://127.0.0.1:8765/?token=0000000000000000000000",
    ssh_line="ssh -L 8765:127.0.0.1:8765 -N user@workstation",
)


async def test_every_screen_draws_without_colour(released_store, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(api.Audition, "connect", lambda session, route: None)
    async with opened(released_store, (200, 50)) as user:
        await user.sees("8 runs")
        for keys, text in (
            (["enter"], "misclassified"),
            (["2"], "loss  train"),
            (["5"], "Compare"),
            (["4"], "▒"),
            (["1"], "Start from"),
        ):
            await user.press(*keys)
            await user.sees(text)


@pytest.mark.parametrize("size", [(80, 24), (160, 45)], ids=["80x24", "160x45"])
async def test_each_screen(released_store, monkeypatch, size):
    monkeypatch.setattr("genretui.tui.app.label_for", lambda path: "~/runs")
    monkeypatch.setattr(api.Audition, "connect", lambda session, route: setattr(session, "heard", BROWSER))

    async def holds(name, ready):
        file = Path(__file__).with_name("snapshots") / f"{name}-{size[0]}x{size[1]}.txt"
        await user.sees(ready)
        if os.environ.get("GENRETUI_UPDATE_SNAPSHOTS"):
            await user.pilot.pause(1)
            file.write_text(user.screen, encoding="utf-8")
        await user.until(lambda: user.screen == file.read_text(encoding="utf-8"), 10)

    async with opened(released_store, size) as user:
        await holds("runs", "8 runs")
        await user.press("down", "down", "enter")
        await holds("run", "misclassified")
        await user.press("escape", "2")
        await holds("live", "train")
        await user.press("5", "o")
        await user.pick("heads")
        await holds("compare", "Chosen on validation")
        await user.press("1")
        await holds("start", "Start from")
        await user.press("enter")
        await holds("design", "14 cells")
        await user.press("question_mark")
        await holds("help", "esc close")
        await user.press("escape", "4")
        await holds("audition", "LUFS")
        await user.press("B")
        await holds("blind", "Trial 1")
