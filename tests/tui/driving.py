import contextlib
import io
import os
import time

from rich.console import Console

from genretui.tui.app import Genretui
from genretui.tui.design.form import SettingsForm

PATIENCE = float(os.environ.get("GENRETUI_TEST_PATIENCE", 90))  # seconds


class User:
    """Presses keys and reads the screen."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        width, height = self.app.size
        console = Console(width=width, height=height, file=io.StringIO(), force_terminal=False, record=True)
        console.print(self.app.screen._compositor.render_update(True, self.app._background_screens))
        return "\n".join(line.rstrip() for line in console.export_text().splitlines()) + "\n"

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def answer(self, text):
        """Replace the text in the open question, and accept it."""
        await self.sees("enter accept")
        self.app.focused.value = text
        await self.press("enter")

    async def pick(self, label):
        await self.sees("enter choose")
        options = self.app.focused
        index = next(i for i, option in enumerate(options.rows) if option[1].startswith(label))
        await self.press("home", *["down"] * index, "enter")

    async def go_to(self, path):
        """Move the form's cursor to a field, by keys."""
        form = self.app.screen.query_one(SettingsForm)
        paths = [row.path for row in form.rows if form.is_stop(row)]
        steps = paths.index(path) - paths.index(form.field.path)
        await self.press(*["down" if steps > 0 else "up"] * abs(steps))

    async def until(self, condition, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, f"timed out at\n{self.screen}"
            await self.pilot.pause(0.05)
        return value

    async def sees(self, *texts, seconds=PATIENCE):
        await self.until(lambda: all(text in self.screen for text in texts), seconds)


@contextlib.asynccontextmanager
async def opened(store, size=(160, 45)):
    async with Genretui(store).run_test(size=size, notifications=True) as pilot:
        yield User(pilot)
