"""A child process that exchanges objects with this one. `multiprocessing` cannot start one inside Textual."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import Any

from genre_engine.errors import InputError


class Child:
    """It ends when this process does, and what it prints never reaches the terminal."""

    def __init__(self, module: str, variables: Mapping[str, str]) -> None:
        self._name = module.rpartition(".")[2].replace("_", " ")
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (open until `close`)
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **variables},
                start_new_session=True,
            )
        self._connection = Connection(ours.detach())

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: object) -> None:
        try:
            self._connection.send(message)
        except OSError:
            raise self._ended() from None

    def receive(self) -> Any:
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            raise self._ended() from None

    def _ended(self) -> InputError:
        status = self._process.wait()
        said = b"" if self._output.closed else os.pread(self._output.fileno(), 1 << 20, 0).strip()
        cause = said.decode(errors="replace").rpartition("\n")[2] if status > 0 else f"signal {-status}"
        return InputError(f"the {self._name} ended ({cause}); try again")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._output.close()


def parent_connection() -> Any:
    """The child's end."""
    return Connection(int(sys.argv[1]))
