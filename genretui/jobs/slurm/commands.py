"""Slurm's own commands."""

import os
import subprocess

from genre_engine.errors import InputError, cause_of

_PATIENCE_SECONDS = 20


class SlurmError(InputError):
    """Slurm refused, or did not answer."""


def slurm(*command: str) -> list[str]:
    """The lines that the command prints."""
    # These hold a user's default filters, with which a living job would seem to be gone.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_", "SINFO_"))}
    try:
        done = subprocess.run(
            command, env=env, input="", capture_output=True, text=True, errors="replace", timeout=_PATIENCE_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} gave no answer in {_PATIENCE_SECONDS} s") from None
    except OSError as error:
        raise SlurmError(cause_of(error)) from None
    if done.returncode:
        raise SlurmError(done.stderr.strip().rpartition("\n")[2] or f"{command[0]} failed")
    return done.stdout.splitlines()
