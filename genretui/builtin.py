"""The presets that ship with genretui."""

from pathlib import Path

from genre_engine.errors import InputError, did_you_mean
from genre_engine.spec.preset import Preset, read_preset

_FOLDER = Path(__file__).with_name("presets")


def builtin_presets() -> dict[str, Path]:
    """Their files by name, the demo first."""
    return {path.stem: path for path in sorted(_FOLDER.glob("*.toml"), key=lambda p: (p.stem != "demo", p))}


def summary_of(path: Path) -> str:
    """A built-in preset's opening comment."""
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def find_preset(name: str | Path) -> Preset:
    """A file, or else the built-in preset of that name."""
    path, builtin = Path(name), builtin_presets()
    if path.exists() and not path.is_dir():
        return read_preset(path)
    if str(name) in builtin:
        return read_preset(builtin[str(name)], str(name))
    hint = did_you_mean(name, [*builtin, *map(str, path.parent.glob("*.toml"))])
    raise InputError(f"{name} is neither a preset file nor one of {', '.join(builtin)}{hint}")
