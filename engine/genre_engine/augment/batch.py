"""Applying each clip's drawn steps to a batch, on whatever device it is on."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from genre_engine import plugins
from genre_engine.augment import effects
from genre_engine.augment.draws import Step
from genre_engine.spec.plugins import is_plugin
from genre_engine.transfer import sent, staging


def augment(audio: Tensor, steps: Sequence[Sequence[Step]]) -> Tensor:
    """Audio [clips, samples] after each clip's own steps. Clips at the same effect go through it together."""
    audio = audio.clone()
    queues = [[((step.kind, *dict(step.values)), step) for step in own] for own in steps]
    while any(queues):
        alike: dict[tuple[str, ...], list[int]] = {}
        for row, queue in enumerate(queues):
            if queue:
                alike.setdefault(queue[0][0], []).append(row)
        # An effect waits for the clips that have yet to reach it, unless all would.
        later = {effect for queue in queues for effect, _ in queue[1:]}
        for rows in [rows for effect, rows in alike.items() if effect not in later] or alike.values():
            due = [queues[row].pop(0)[1] for row in rows]
            if len(rows) == len(audio):
                audio = _apply(audio, due)
            else:
                index = sent(np.array(rows), audio.device)
                audio.index_copy_(0, index, _apply(audio.index_select(0, index), due))
    return audio.contiguous()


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
        noise = staging((len(steps), length), torch.float32, audio.device)
        for step, row in zip(steps, noise.numpy(), strict=True):
            np.random.default_rng(step.noise_key).standard_normal(dtype=np.float32, out=row)
        return sent(noise, audio.device)

    effect = getattr(effects, steps[0].kind.replace("-", "_"))
    drawn = torch.tensor([[value for _, value in step.values] for step in steps], dtype=audio.dtype).T[..., None]
    values = drawn if effect in effects.SIZED_BY_VALUES else sent(drawn, audio.device)
    arguments: dict[str, object] = dict(zip(dict(steps[0].values), values, strict=True))
    if steps[0].noise_key:
        arguments["gaussian"] = gaussian
    changed: Tensor = effect(audio, **arguments)
    return changed
