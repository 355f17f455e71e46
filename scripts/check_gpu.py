"""Verify and time the GPU path in under eight minutes: python3 scripts/check_gpu.py [--output FILE] [--rehearse]

It needs no network and installs nothing for good. The wheels that `make gpu-wheels` packed go into a temporary
folder, so this file imports only the standard library. The most valuable steps come first, and each line of their
output is in the results file as soon as it is printed.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

ROOT = Path(__file__).resolve().parents[1]
WHEELS = ROOT / ".gpu-wheels"
# The Python for which the wheels are built. Any other is taken to have genretui's dependencies already.
HOST_PYTHON = (3, 12)
TOTAL_SECONDS = 465
GRACE_SECONDS = 10


class Step(NamedTuple):
    name: str
    arguments: list[str]  # of Python
    seconds: float
    is_precondition: bool = False


def steps(scratch: Path, *, rehearse: bool) -> Iterator[Step]:
    def benchmark(part: str) -> list[str]:
        return ["-m", "benchmarks.gpu", part, f"--data={scratch / 'music'}", *["--rehearse"] * rehearse]

    if sys.version_info[:2] == HOST_PYTHON:
        offline = [
            "--quiet",
            "--no-index",
            "--no-deps",
            "--no-compile",
            "--no-cache-dir",
            f"--target={scratch / 'site'}",
        ]
        wheels = map(str, sorted(WHEELS.glob("*.whl")))
        yield Step("installing the wheels", ["-m", "pip", "install", *offline, *wheels], 60, is_precondition=True)
    yield Step("the GPU", benchmark("device"), 60, is_precondition=True)
    yield Step("a queued run", benchmark("queued"), 70)
    processes = f"--numprocesses={min(6, os.cpu_count() or 1)}"
    yield Step(
        "the CUDA tests", ["-m", "pytest", "tests/gpu", processes, "-v", "--tb=short", "-pno:cacheprovider"], 170
    )
    yield Step("the study", benchmark("study"), 130)
    yield Step("pre-training", benchmark("pretraining"), 180)
    yield Step("CUDA graphs and FFT filters", benchmark("gains"), 40)


def say(results: TextIO, line: str) -> None:
    for file in (results, sys.stdout):
        print(line.rstrip(), file=file, flush=True)


def run(step: Step, seconds: float, env: dict[str, str], results: TextIO) -> str:
    """Returns how it ended. A step that is out of time is interrupted, so that it can stop its workers."""
    command = [sys.executable, *step.arguments]
    with subprocess.Popen(
        command, cwd=ROOT, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as process:

        def send(number: int) -> None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)

        began = time.monotonic()
        timers = [
            threading.Timer(seconds, send, [signal.SIGINT]),
            threading.Timer(seconds + GRACE_SECONDS, send, [signal.SIGKILL]),
        ]
        try:
            for timer in timers:
                timer.start()
            for line in process.stdout or ():
                say(results, line)
        except KeyboardInterrupt:
            send(signal.SIGINT)
            raise
        finally:
            for timer in timers:
                timer.cancel()
    if not process.returncode:
        return "passed"
    return "ran out of time" if time.monotonic() - began >= seconds else "failed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu-results.txt"), help="the results file")
    parser.add_argument("--rehearse", action="store_true", help="go through the steps on the CPU, with tiny inputs")
    options = parser.parse_args()
    if sys.version_info[:2] == HOST_PYTHON and not any(WHEELS.glob("*.whl")):
        sys.exit(f"{WHEELS} has no wheels; run `make gpu-wheels` where there is a network, and bring that folder")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job's children would ignore it
    deadline, endings = time.monotonic() + TOTAL_SECONDS, []
    with tempfile.TemporaryDirectory() as scratch, options.output.open("w") as results:
        path = os.pathsep.join([f"{scratch}/site", str(ROOT), str(ROOT / "engine")])
        env = os.environ | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1", "HF_HUB_OFFLINE": "1"}
        if options.rehearse:
            env["CUDA_VISIBLE_DEVICES"] = ""
            say(results, "This is a rehearsal on the CPU. It verifies nothing about a GPU, and its times mean nothing.")
        for step in steps(Path(scratch), rehearse=options.rehearse):
            say(results, f"== {step.name}")
            began = time.monotonic()
            seconds = min(step.seconds, deadline - began)
            endings.append(run(step, seconds, env, results) if seconds > 0 else "had no time left")
            say(results, f"== {step.name}: {endings[-1]} after {time.monotonic() - began:.0f} s")
            if step.is_precondition and endings[-1] != "passed":
                break
        has_passed = set(endings) == {"passed"}
        say(results, f"The {'rehearsal' if options.rehearse else 'GPU check'} {'passed' if has_passed else 'failed'}.")
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
