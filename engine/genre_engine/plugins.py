"""Calling a user's own function on one clip. Only workers, the renderer and the predictor import this."""

import inspect
import os
import sys
import threading
import traceback
import types
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from genre_engine import SAMPLE_RATE
from genre_engine.compute import on_all_host_cores
from genre_engine.errors import InputError, cause_of, did_you_mean
from genre_engine.keys import digest
from genre_engine.plugin_inputs import Inputs, watching
from genre_engine.spec.plugins import short_kind

Samples = NDArray[np.float32]
# Each set of calls is made twice at first, and now and then afterwards.
_FIRST_REPLAYS, _REPLAY_EVERY = 16, 32
# Users' code is seldom written for threads.
_one_at_a_time = threading.Lock()
_ADVICE = "give it each file as an argument in the preset, and keep its code in its one file or an installed package"


class _Function:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name, self._function = name, function
        parameters = list(inspect.signature(function).parameters.values())
        self._takes_rng = any(parameter.name == "rng" for parameter in parameters)
        self._takes_tensor = bool(parameters) and "Tensor" in str(parameters[0].annotation)
        self._calls: Counter[object] = Counter()
        self._refusal = ""

    def _once(self, audio: Samples, seed: int, params: Mapping[str, Any], as_tensor: bool) -> Samples:
        rng = {"rng": np.random.default_rng(seed)} if self._takes_rng else {}
        result = self._function(torch.tensor(audio) if as_tensor else audio.copy(), SAMPLE_RATE, **rng, **params)
        return np.array(
            result.detach().float().cpu().numpy() if isinstance(result, torch.Tensor) else result, np.float32
        )

    def _first(self, audio: Samples, seed: int, params: Mapping[str, Any]) -> Samples:
        """Without an annotation, a function for torch shows itself by failing on an array."""
        try:
            return self._once(audio, seed, params, self._takes_tensor)
        except Exception as error:
            if self._calls or self._takes_tensor:
                raise
            try:
                result = self._once(audio, seed, params, True)
            except Exception:
                raise error from None
            self._takes_tensor = True
            return result

    def __call__(self, audio: Samples, seed: int, params: Mapping[str, Any]) -> Samples:
        if self._refusal:
            raise InputError(self._refusal)
        result, settings = (
            self._first(audio, seed, params),
            str({k: v for k, v in params.items() if type(v) is not float}),
        )
        if result.squeeze().ndim > 1 or not result.size or not np.isfinite(result).all():
            what = (
                "values that are not finite"
                if result.size and not np.isfinite(result).all()
                else f"shape {result.shape}"
            )
            raise InputError(f"{self._name} must return one row of numbers, but returned {what}")
        self._calls[settings] += 1
        if self._calls[settings] <= _FIRST_REPLAYS or self._calls[settings] % _REPLAY_EVERY == 0:
            again = self._once(audio, seed, params, self._takes_tensor)
            if again.shape != result.shape or not np.allclose(again, result, 1e-5, 1e-6):
                self._refusal = (
                    f"{self._name} gave another result for the same clip, so it cannot be cached, resumed or "
                    "auditioned; draw from its rng argument only, and keep no state between calls"
                )
                raise InputError(self._refusal)
        return result.ravel()


@lru_cache(maxsize=256)
def _load(file: str, name: str, stamp: tuple[int, int]) -> _Function:
    """From its source, since a cached .pyc can miss an edit."""
    module = types.ModuleType(f"genretui_plugin_{digest([file, stamp], 12)}")
    sys.modules[module.__name__] = module
    module.__file__ = file
    exec(compile(Path(file).read_bytes(), file, "exec"), vars(module))
    if not callable(function := getattr(module, name, None)):
        raise InputError(f"{Path(file).name} has no function {name}{did_you_mean(name, vars(module))}")
    return _Function(f"{Path(file).name}:{name}", function)


@lru_cache(maxsize=256)
def _inputs_of(file: str, stamp: tuple[int, int]) -> Inputs:
    """Kept between calls, since a plug-in may read a file only once and remember it."""
    return Inputs({os.path.realpath(file)})


def _given_files(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, tuple | list):
            yield from _given_files(value)
        elif isinstance(value, str) and value.startswith("/") and os.path.isfile(value):  # noqa: PTH113 (any text)
            yield os.path.realpath(value)


def call(kind: str, audio: Samples, seed: int, params: Mapping[str, Any]) -> Samples:
    """`seed` is that of the generator which the function gets, if it has an argument `rng`."""
    file, _, name = kind.rpartition(":")
    with _one_at_a_time:
        try:
            stat = Path(file).stat()
            inputs = _inputs_of(file, stamp := (stat.st_ctime_ns, stat.st_size))
            inputs.allowed.update(_given_files(params.values()))
            with on_all_host_cores(), watching(inputs):
                result = _load(file, name, stamp)(audio, seed, params)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
            where = f" in line {lines[-1]}" if lines else ""
            advice = f"; a plug-in runs from a copy of its file, so {_ADVICE}"
            is_missing = isinstance(error, FileNotFoundError | ModuleNotFoundError)
            raise InputError(f"{short_kind(kind)} failed{where}: {cause_of(error)}{advice * is_missing}") from error
    if inputs.untracked:
        raise InputError(
            f"{short_kind(kind)} reads {inputs.untracked}, and its results would go stale if that changed; {_ADVICE}"
        )
    return result
