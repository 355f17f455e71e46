"""A training step as a CUDA graph. A small step's hundred kernels take longer to launch than to run."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

Step = Callable[..., Tensor]
# Recording costs about as much as three steps.
_FEWEST_STEPS = 8
# The last graph, whose memory the next one takes over.
_last: list[torch.cuda.CUDAGraph] = []


@cache
def _side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


class _Replayed:
    """The first call runs, the second is recorded, and calls with other shapes run as they are."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._inputs: list[Tensor] = []
        self._recorded: tuple[torch.cuda.CUDAGraph, Tensor] | None = None
        self._has_room = False

    def __call__(self, *inputs: Tensor) -> Tensor:
        if not self._inputs:
            self._inputs, output = [torch.empty_like(one) for one in inputs], self._step(*inputs)
            self._has_room = torch.cuda.mem_get_info()[0] > torch.cuda.max_memory_allocated()
            return output
        if not self._has_room or [one.shape for one in inputs] != [one.shape for one in self._inputs]:
            return self._step(*inputs)
        graph, output = self._recorded = self._recorded or self._record()
        for own, new in zip(self._inputs, inputs, strict=True):
            own.copy_(new)
        graph.replay()
        return output.clone()

    def _record(self) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        """Not with `torch.cuda.graph`, which waits for the card and empties its allocator each time."""
        graph, side, main = torch.cuda.CUDAGraph(), _side_stream(), torch.cuda.current_stream()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            graph.capture_begin(_last[0].pool() if _last else None, capture_error_mode="thread_local")
            try:
                output = self._step(*self._inputs)
            finally:
                graph.capture_end()
        main.wait_stream(side)
        _last[:] = [graph]
        return graph, output


def replayed(step: Step, device: torch.device, times: int) -> Step:
    """For a step that is called `times` times by one thread. All that changes between calls must be in its inputs."""
    return _Replayed(step) if device.type == "cuda" and times >= _FEWEST_STEPS else step
