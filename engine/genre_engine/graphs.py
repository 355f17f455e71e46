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


def _is_free(size: int) -> bool:
    """A graph allocates from a pool of its own, so it cannot use the blocks that torch has cached."""
    if torch.cuda.mem_get_info()[0] <= size:
        torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0] > size


def forget_graphs() -> None:
    """Let go of the last graph's memory."""
    _last.clear()


class _Replayed:
    """The first call runs, the second is recorded, and calls with other shapes run as they are."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._inputs: list[Tensor] = []
        self._recorded: tuple[torch.cuda.CUDAGraph, Tensor] | None = None
        self._has_room = False

    def __call__(self, *inputs: Tensor) -> Tensor:
        if not self._inputs:
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            self._inputs, output = [torch.empty_like(one) for one in inputs], self._step(*inputs)
            # Once for the graph, and once for the steps of other shapes, which run beside it.
            self._has_room = _is_free(2 * (torch.cuda.max_memory_allocated() - before))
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
