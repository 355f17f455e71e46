"""Applying each clip's drawn steps to a batch, on whatever device it is on."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from genre_engine import plugins
from genre_engine.augment import effects
from genre_engine.augment.draws import Step
from genre_engine.spec.plugins import is_plugin


def augment(audio: Tensor, steps: Sequence[Sequence[Step]]) -> Tensor:
    """Audio [clips, samples] after each clip's own steps. Clips at the same effect go through it together."""
    audio = audio.clone()
    for stage in itertools.zip_longest(*steps):
        alike: dict[tuple[str, ...], list[int]] = {}
        for row, step in enumerate(stage):
            if step is not None:
                alike.setdefault((step.kind, *dict(step.values)), []).append(row)
        for rows in alike.values():
            audio[rows] = _apply(audio[rows], [stage[row] for row in rows])
    return audio


def _by_plugin(audio: Tensor, steps: Sequence[Step]) -> Tensor:
    """A result of another length is cut, or padded with silence."""
    clips = audio.cpu().numpy()
    results = np.zeros_like(clips)
    for clip, result, step in zip(clips, results, steps, strict=True):
        changed = plugins.call(step.kind, clip, step.noise_key, dict(step.values))[: len(clip)]
        result[: len(changed)] = changed
    return torch.from_numpy(results).to(audio.device)


def _apply(audio: Tensor, steps: Sequence[Step]) -> Tensor:
    if is_plugin(steps[0].kind):
        return _by_plugin(audio, steps)

    def gaussian(length: int) -> Tensor:
        # NumPy draws it, so that a clip has the same noise on every device.
        rows = [np.random.default_rng(step.noise_key).standard_normal(length, np.float32) for step in steps]
        return torch.from_numpy(np.stack(rows)).to(audio.device)

    arguments: dict[str, object] = {
        name: audio.new_tensor([[step.values[column][1]] for step in steps])
        for column, (name, _) in enumerate(steps[0].values)
    }
    if steps[0].noise_key:
        arguments["gaussian"] = gaussian
    changed: Tensor = getattr(effects, steps[0].kind.replace("-", "_"))(audio, **arguments)
    return changed
