"""Noticing the files that a plug-in reads without being given them.

Run ids and cached features go by the plug-in's own file and the files that its arguments name. A result that depends
on any other file would stay in use after that file was edited, so such a plug-in is refused. This guards against
mistakes and is no sandbox: it sees Python's own `open`, imports, listings, SQLite and subprocesses, and soundfile, PyAV
and safetensors, also in the threads that the plug-in starts.
"""

import contextlib
import functools
import importlib
import itertools
import os
import re
import site
import sys
import sysconfig
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import av
import platformdirs
import soundfile

_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/opt/nvidia", "/var/cache")
_SYSTEM_PREFIXES = ("/usr", "/usr/local", sys.prefix, sys.base_prefix)
# Where libraries keep the models that they download by name, and their own settings.
_LIBRARY_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "NUMBA_CACHE_DIR", "MPLCONFIGDIR")
_SHELL_WORD = re.compile(r""""([^"]*)"|'([^']*)'|([^\s"'<>|;&=]+)""")
_MAKING, _READING = ("tempfile.mkstemp", "tempfile.mkdtemp"), ("genretui.read", "sqlite3.connect")
_LISTING, _RUNNING = ("os.listdir", "os.scandir"), ("subprocess.Popen", "os.system")
_EVENTS = frozenset(("open", *_MAKING, *_READING, *_LISTING, *_RUNNING))
_this_thread = threading.local()
_started_by_plugins: "weakref.WeakKeyDictionary[threading.Thread, Inputs]" = weakref.WeakKeyDictionary()


@dataclass
class Inputs:
    """What one plug-in may read, and the first file that it read beyond that."""

    allowed: set[str] = field(default_factory=set)  # files and folders, without links
    untracked: str = ""

    def note_read(self, path: str) -> None:
        real = Path(os.path.realpath(path))
        known = (self.allowed, _installed())
        if not any(str(one) in own for one in (real, *real.parents) for own in known) and real.exists():
            self.untracked = self.untracked or os.path.abspath(path)  # noqa: PTH100 (a link's own name is wanted)


@functools.cache
def _installed() -> frozenset[str]:
    """The folders of installed software, which is no input."""
    folders: list[str | Path] = [
        *_SYSTEM_FOLDERS,
        *(f"{prefix}/{name}" for prefix in _SYSTEM_PREFIXES for name in ("bin", "lib", "lib64", "share")),
        *(sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()),
        *(entry for entry in sys.path if entry and any(Path(entry).glob("*.dist-info"))),
        *(Path(__file__).parent, platformdirs.user_cache_path(), platformdirs.user_config_path()),
        *filter(None, map(os.environ.get, _LIBRARY_VARIABLES)),
    ]
    return frozenset(os.path.realpath(folder) for folder in folders)


def _watched() -> Inputs | None:
    """The inputs of the plug-in that this thread runs, or that started it."""
    return getattr(_this_thread, "inputs", None) or _started_by_plugins.get(threading.current_thread())


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or getattr(_this_thread, "is_noting", False) or (inputs := _watched()) is None:
        return
    _this_thread.is_noting = True  # looking at a path raises events too
    try:
        _note(inputs, event, arguments)
    finally:
        _this_thread.is_noting = False


def _paths(values: Iterable[object]) -> list[str]:
    found = [os.fsdecode(value) for value in values if isinstance(value, str | bytes | os.PathLike)]
    return [path for path in found if len(path) < 4096 and "\0" not in path]


def _note(inputs: Inputs, event: str, arguments: tuple[Any, ...]) -> None:
    if event in _MAKING or (event == "open" and arguments[2] & (os.O_TRUNC | os.O_EXCL)):
        inputs.allowed.update(map(os.path.realpath, _paths(arguments[:1])))  # what it makes itself, it may read back
    elif event == "open" and not arguments[2] & os.O_WRONLY:
        for path in _paths(arguments[:1]):
            if not Path(path).is_dir():
                inputs.note_read(path)
    elif event in _READING:
        for path in _paths(arguments):
            inputs.note_read(path)
    elif event in _LISTING:
        searched = {os.path.realpath(entry) for entry in (*sys.path, *sys.path_importer_cache)}  # by every import
        for path in _paths(arguments):
            if os.path.realpath(path) not in searched:
                inputs.note_read(path)
    elif event in _RUNNING:
        command = arguments[1][1:] if event == "subprocess.Popen" else arguments
        for argument in _paths(command):  # it may be a whole command line for a shell
            for word in (argument, *filter(None, itertools.chain(*_SHELL_WORD.findall(argument)))):
                if os.path.isfile(word):  # noqa: PTH113 (any word may come)
                    inputs.note_read(word)


def _inheriting(start: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
    @functools.wraps(start)
    def start_watched(thread: threading.Thread) -> None:
        if inputs := _watched():
            _started_by_plugins[thread] = inputs
        start(thread)

    return start_watched


def _reporting(function: Callable[..., Any], position: int, *, has_mode: bool = True) -> Callable[..., Any]:
    """For a function that opens a file in C, where Python raises no event. Any mode follows the file."""

    @functools.wraps(function)
    def report(*arguments: Any, **keywords: Any) -> Any:
        file, mode = (*arguments[position:], None, None)[:2]
        if not has_mode or "r" in (mode or keywords.get("mode") or "r"):
            sys.audit("genretui.read", file or keywords.get("file") or keywords.get("filename"))
        return function(*arguments, **keywords)

    return report


@functools.cache
def _install_hooks() -> None:
    """Only in a process that runs a plug-in, since an audit hook cannot be removed."""
    _installed()
    sys.addaudithook(_audit)
    soundfile.SoundFile.__init__ = _reporting(soundfile.SoundFile.__init__, 1)
    av.open = _reporting(av.open, 0)
    for name in ("safetensors", "safetensors.numpy", "safetensors.torch"):
        module: Any = importlib.import_module(name)
        module.safe_open = _reporting(module.safe_open, 0, has_mode=False)
    threading.Thread.start = _inheriting(threading.Thread.start)  # type: ignore[method-assign,assignment]


@contextlib.contextmanager
def watching(inputs: Inputs) -> Iterator[None]:
    """Note in `inputs` what this thread reads."""
    _install_hooks()
    _this_thread.inputs = inputs
    try:
        yield
    finally:
        _this_thread.inputs = None
