"""The two themes, and the styles that the widgets draw with."""

from functools import cache

from rich.style import Style
from textual.app import App
from textual.color import Color
from textual.theme import Theme

# Every colour is in the 256-colour palette, so the screen looks the same through tmux and SSH.
DARK = Theme(
    "genretui-dark",
    primary="#5fafd7",
    accent="#5fafd7",
    foreground="#dadada",
    background="#1c1c1c",
    surface="#262626",
    panel="#303030",
    error="#ff8787",
    warning="#d7af5f",
)
LIGHT = Theme(
    "genretui-light",
    primary="#005faf",
    accent="#005faf",
    foreground="#262626",
    background="#ffffff",
    surface="#eeeeee",
    panel="#dadada",
    error="#d70000",
    warning="#af5f00",
    dark=False,
)
# From the paper to the strongest blue, by darkness of theme. Blends would fall on greens and purples in 256 colours.
_RAMPS = {
    True: "1c1c1c 262626 303030 005f87 005faf 0087af 0087d7 00afd7 5fd7ff afffff",
    False: "ffffff eeeeee d7ffff afd7ff 87d7ff 5fafff 0087d7 005faf 005f87 00005f",
}


class Ink:
    """Styles by role: "", "muted", "faint", "accent", "title", "bold", "bad" and "warn"."""

    def __init__(self, text: Color, paper: Color, accent: Color, bad: Color, warn: Color) -> None:
        def pen(colour: Color, *, bold: bool | None = None) -> Style:
            return Style(color=colour.rich_color, bold=bold)

        self.roles = {
            "": Style(),
            "bold": Style(bold=True),
            "muted": pen(text.blend(paper, 0.38)),
            "faint": pen(text.blend(paper, 0.72)),
            "accent": pen(accent),
            "title": pen(accent, bold=True),
            "here": pen(accent, bold=True) + Style(reverse=True),
            "bad": pen(bad),
            "warn": pen(warn),
        }
        self.cursor = Style(bgcolor=paper.blend(text, 0.14).rich_color)
        self.series = [c.hex for c in (accent, warn, bad, text, accent.blend(bad, 0.5), accent.blend(warn, 0.5))]
        self.pens = [Style(color=colour, bold=True) for colour in self.series]
        self.muted = text.blend(paper, 0.45).hex
        self.ramp = [Color.parse(f"#{code}") for code in _RAMPS[paper.brightness < 0.5].split()]
        self._heat = [Style(color=c.get_contrast_text(1).rich_color, bgcolor=c.rich_color) for c in self.ramp[1:-1]]

    def heat(self, fraction: float) -> Style:
        """From faint at 0 to strong at 1, with readable text."""
        return self._heat[round(min(1, max(0, fraction)) * (len(self._heat) - 1))]


@cache
def _ink(*colours: str) -> Ink:
    return Ink(*(Color(*Color.parse(colour).rgb) for colour in colours))


def ink_of(app: App[str]) -> Ink:
    return _ink(*(app.theme_variables[name] for name in ("foreground", "background", "primary", "error", "warning")))
