"""Build the wheel, install it with no extras in a new environment, and use it from a folder of other people's modules.

python scripts/check_wheel.py            # needs uv and the network
python scripts/check_wheel.py GENRETUI   # uses that installed command instead
"""

import json
import os
import pty
import re
import select
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Whatever imports one of these from the working folder ends.
_NAMESAKES = ("engine", "genre_engine", "genretui", "torch", "numpy", "signal", "random")
# The keys to press, and what the terminal must then get.
_SCREENS = {
    "": "14 runs",
    "5": "Chosen on validation",
    "4": "LUFS",
    "1": "gtzan-quick",
    "\r": "distortion",
    "q": "[?1049l",  # leaves the alternate screen
}
_SECONDS = 120
_IMPORT_ALL = """
import importlib, pkgutil, sys
for package in map(importlib.import_module, ("genretui", "genre_engine")):
    assert package.__file__.startswith(sys.prefix), package.__file__
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if module.name not in ("genretui.__main__", "genretui.jobs.slurm.sbatch"):  # the second needs an extra
            importlib.import_module(module.name)
"""


def _output(*command: str | Path) -> str:
    print("+", *(str(word).strip().partition("\n")[0] for word in command), flush=True)
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _install(home: Path) -> Path:
    """The wheel is built from the sdist, so this checks both."""
    uv = (sys.executable, "-Pm", "uv", "--quiet")
    _output(*uv, "build", "--out-dir", home / "dist", ROOT)
    _output(*uv, "venv", "--python", sys.executable, home / "venv")
    _output(*uv, "pip", "install", "--python", home / "venv", *home.glob("dist/*.whl"))
    return home / "venv/bin/genretui"


def _see_screens(genretui: Path) -> None:
    ours, theirs = pty.openpty()
    tui = subprocess.Popen([genretui], stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True)
    try:
        for keys, expected in _SCREENS.items():
            os.write(ours, keys.encode())
            shown, deadline = b"", time.monotonic() + _SECONDS
            while expected.encode() not in shown:
                if select.select([ours], [], [], 0.2)[0] and time.monotonic() < deadline:
                    shown += os.read(ours, 1 << 16)
                elif tui.poll() is not None or time.monotonic() >= deadline:
                    text = re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode(errors="replace"))
                    sys.exit(f"{text[-5000:]}\nthe TUI did not show {expected!r}")
        assert tui.wait(_SECONDS) == 0
    finally:
        tui.kill()


def _use(genretui: Path) -> None:
    python = genretui.resolve().with_name("python")
    _output(python, "-Pc", _IMPORT_ALL)
    (installed,) = python.parents[1].glob("lib/*/site-packages/genretui")
    data = [file for suffix in ("toml", "tcss", "html") for file in (ROOT / "genretui").glob(f"*/*.{suffix}")]
    for file in data:
        assert (installed / file.relative_to(ROOT / "genretui")).is_file(), f"the wheel lacks {file}"
    runs = json.loads(_output(genretui, "run", "demo", "--json"))
    assert [run["status"] for run in runs] == ["finished"] * 14
    Path("audio").mkdir()
    _output(genretui, "audition", "--augment", "radio", "-o", "audio/radio.wav")
    assert json.loads(_output(genretui, "data", "check", "audio", "--json"))["tracks"] == 1
    assert json.loads(_output(genretui, "predict", runs[0]["id"], "audio", "--json"))[0]["predicted"]
    _see_screens(genretui)


def main() -> None:
    given = [Path(name).absolute() for name in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as name:
        home = Path(name).resolve()
        for variable in [variable for variable in os.environ if variable.startswith(("GENRETUI_", "PYTHONPATH"))]:
            del os.environ[variable]
        genretui = given[0] if given else _install(home)
        os.environ |= {"GENRETUI_CACHE": f"{home}/cache", "XDG_STATE_HOME": f"{home}/state"}
        os.environ |= {"GENRETUI_AUDIO": "browser", "TERM": "xterm-256color", "COLUMNS": "120", "LINES": "40"}
        (work := home / "work").mkdir()
        for module in _NAMESAKES:
            (work / f"{module}.py").write_text(f"raise SystemExit('{module}.py was imported from the working folder')")
        os.chdir(work)
        _use(genretui)
    print("The installed genretui works.")


if __name__ == "__main__":
    main()
