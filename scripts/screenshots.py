"""Run two built-in presets on GTZAN through the TUI, and remake the README's pictures of them. Needs chromium.

python -m scripts.screenshots GTZAN
"""

import asyncio
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from genretui import api
from tests.tui.driving import User, opened

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
_HOURS = 4 * 3600


async def _use(store: api.Store, gtzan: Path) -> dict[str, str]:
    """Each screen as SVG."""
    screens = {}

    async def keep(name: str, user: User) -> None:
        await user.pilot.pause(1)
        screens[name] = user.app.export_screenshot(simplify=True)

    (quick, _) = api.run(api.load_preset("gtzan-quick", [f"dataset.path={gtzan}"]), store)
    study = api.load_preset("augmentation-study", [f"dataset.path={gtzan}", "encoder.weights=random"])
    async with opened(store, (140, 42)) as user:
        await user.sees(quick.id[:6])
        await user.press("enter")
        await user.sees("misclassified")
        await keep("run", user)
        await user.press("escape")
        await user.app.design(lambda: study)
        await user.sees("84 cells", "0 done")
        await user.go_to("augment[1].amount")
        await keep("design", user)
        await user.press("r")
        await user.until(lambda: sum(run.status == "finished" for run in user.app.catalog.runs.values()) > 66, _HOURS)
        await user.press("left", "down")
        await user.pilot.pause(0.3)
        screens["live"] = user.app.export_screenshot(simplify=True)
        await user.sees("84/84  ✓", seconds=_HOURS)
        await user.press("5")
        await user.sees("Chosen on validation")
        await keep("compare", user)
        await user.press("4")
        await user.sees("LUFS")
        await keep("audition", user)
    return screens


def _draw(screens: dict[str, str]) -> None:
    PICTURES.mkdir(parents=True, exist_ok=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        for name, svg in screens.items():
            local = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace("Fira Code", "DejaVu Sans Mono")
            page.set_content(f'<body style="margin: 0">{local}')
            page.locator("svg").screenshot(path=PICTURES / f"{name}.png", omit_background=True)


def main(gtzan: Path) -> None:
    # A folder of links stands in for the data, so that the pictures show nobody's own paths.
    with tempfile.TemporaryDirectory(prefix="") as name:
        home = Path(name)
        shutil.copytree(gtzan.resolve(), home / "gtzan", copy_function=os.symlink)
        os.environ |= {
            "GENRETUI_CACHE": f"{home}/cache",
            "XDG_STATE_HOME": f"{home}/state",
            "GENRETUI_AUDIO": "browser",
        }
        os.environ |= {"LOGNAME": "you", "SSH_CONNECTION": "laptop 50000 workstation 22"}
        screens = asyncio.run(_use(api.Store.open(home / "runs"), home / "gtzan"))
    _draw(screens)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
