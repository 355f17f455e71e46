"""From a key in the TUI to new sound in Chromium, for a 5 s preview: python -m benchmarks.audition"""

import os
import shutil

from playwright.sync_api import Page, sync_playwright

from benchmarks.bench import report, scratch, spread
from benchmarks.terminal import DOWN, LEFT, RIGHT, UP, Terminal
from genre_engine.spec.run import KINDS

# Notes, by the wall clock, when each sound is due to start.
SPY = """
window.due = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when, offset) {
  window.due.push(Date.now() / 1000 + when - this.context.currentTime);
  start.call(this, when, offset);
};
"""


def delays(terminal: Terminal, page: Page, keys: list[str]) -> list[float]:
    found = []
    for key in keys:
        page.evaluate("window.due = []")
        sent = terminal.send(key)
        terminal.drain(0.45)
        found.append(page.evaluate("window.due[0]") - sent)
    return found


def main() -> None:
    os.environ["GENRETUI_AUDIO"] = "browser"
    kinds = list(KINDS["augment"])
    with Terminal() as terminal, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"]).new_page()
        page.add_init_script(SPY)
        terminal.expect("Start from")
        terminal.respond("\r", "14 cells")
        opened = terminal.send("4")
        address = terminal.expect(r"http://127\S+token=[\w-]{22}")[1]
        report("opening Audition, to the first preview", f"{terminal.expect('LUFS')[0] - opened:.1f} s")
        page.goto(address)
        page.mouse.click(5, 5)
        terminal.respond(" ", "playing", 0.5)
        report("the A/B switch", spread(delays(terminal, page, ["b"] * 30)))
        kind = "radio"
        for wanted in ("radio", "distortion", "compression", "pitch", "reverb"):
            steps = kinds.index(wanted) - kinds.index(kind)
            terminal.send((RIGHT if steps > 0 else LEFT) * abs(steps) + DOWN)
            terminal.drain(1.5)
            report(f"a change to {wanted}", spread(delays(terminal, page, [RIGHT, LEFT] * 10)))
            terminal.send(UP)
            kind = wanted


if __name__ == "__main__":
    with scratch():
        main()
