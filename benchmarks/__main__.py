"""Times genretui on the CPU, beside the fastest peer or a limit, and ends with a Markdown table of the ratios."""

import argparse
import os
import pkgutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import sides
from benchmarks.bench import scratch, with_variables
from benchmarks.inputs import Inputs, Skipped
from benchmarks.rows import Case, Row, markdown
from genretui import api

# Each group's function gives its cases.
DEFAULT = {
    "startup": "startup:cases",
    "decoding": "data:cases",
    "effects": "effects:cases",
    "encoders": "encoders:cases",
    "heads": "heads:cases",
    "training": "training:cases",
    "experiments": "experiments:cases",
    "compare": "compare:cases",
    "predict": "predict:cases",
    "audition": "audition:cases",
    "tui": "tui:cases",
}
SLOW = {
    "study": "study:cases",
    "opening": "data:opening_cases",
    "store": "store:cases",
    "watching": "tui:watching_cases",
}
_MOST_SECONDS = 900  # for one case


def _give_up(*_: object) -> None:
    raise RuntimeError(f"it took over {_MOST_SECONDS} s")


def _rows_of(case: Case, inputs: Inputs) -> Iterator[Row]:
    """A case has a store and a state folder to itself, and shares the cache."""
    with tempfile.TemporaryDirectory(dir=inputs.folder, ignore_cleanup_errors=True) as own:
        inputs.own = Path(own)
        with with_variables({"GENRETUI_RUNS": f"{own}/runs", "XDG_STATE_HOME": f"{own}/state"}):
            signal.alarm(_MOST_SECONDS)
            try:
                yield from case()
            except Skipped:
                raise
            except BaseException:
                # Work that went on would slow every later case.
                sides.close()
                store = api.Store.open()
                api.stop(store, list(api.Catalog(store).experiments))
                raise
            finally:
                signal.alarm(0)


def _cases_of(group: str, inputs: Inputs) -> list[Case]:
    """A group that cannot be imported is one case that fails."""

    def listed() -> list[Case]:
        return list(pkgutil.resolve_name(f"benchmarks.{(DEFAULT | SLOW)[group]}")(inputs))

    try:
        return listed()
    except Exception:
        return [partial(listed)]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    groups = f"by default {', '.join(DEFAULT)}; only when named, {', '.join(SLOW)}"
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=groups)
    parser.add_argument("--gtzan", type=Path, metavar="DIR", help="GTZAN's folder; without it, its cases are skipped")
    parser.add_argument("--fma", type=Path, metavar="DIR", help="a folder with any of FMA's mp3s, to time decoding")
    parser.add_argument("--only", action="append", metavar="TEXT", help="only cases so named; may be repeated")
    parser.add_argument("--quick", action="store_true", help="the smallest sizes, to check that the cases work")
    arguments = parser.parse_args()
    for group in set(arguments.groups) - {*DEFAULT, *SLOW}:
        parser.error(f"there is no group {group}; they are {groups}")
    for folder in filter(None, (arguments.gtzan, arguments.fma)):
        if not folder.is_dir():
            parser.error(f"{folder} is no folder")
    return arguments


def main() -> int:
    arguments, rows, skipped, failed = _arguments(), [], [], []
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    signal.signal(signal.SIGALRM, _give_up)
    with scratch() as folder:
        inputs = Inputs(folder, arguments.gtzan, arguments.fma, is_quick=arguments.quick)
        for group in arguments.groups or DEFAULT:
            began = time.perf_counter()
            for case in _cases_of(group, inputs):
                name = ", ".join([f"{group}: {case.func.__name__}", *(str(a) for a in case.args if a is not inputs)])
                if not any(text in name for text in arguments.only or [""]):
                    continue
                try:
                    for row in _rows_of(case, inputs):
                        rows.append(row)
                        print(row.line, flush=True)
                except Skipped as why:
                    skipped.append(f"{name}: {why}")
                    print(f"skipped {skipped[-1]}", flush=True)
                except Exception as error:
                    failed.append(f"{name}: {traceback.format_exception_only(error)[0].strip()}")
                    print(f"FAILED {name}\n{traceback.format_exc()}", flush=True)
            sides.close()
            print(f"{group} took {time.perf_counter() - began:.0f} s\n", flush=True)
        print(markdown(rows))
        remarks = [f"Skipped {one}" for one in skipped] + [f"FAILED {one}" for one in failed]
        remarks += ["With --quick the sizes are not those named, and the figures mean nothing."] * arguments.quick
        print("", *remarks, sep="\n", flush=True)
    if not (rows or skipped or failed) and arguments.only:
        sys.exit(f"no case has {' or '.join(arguments.only)} in its name")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
