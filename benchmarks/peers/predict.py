"""Naming files' genres with SampleCNN and a linear head, in a plain loop."""

from collections.abc import Callable

import torch
from torch import Tensor

from benchmarks.peers.decoding import read
from benchmarks.peers.encoders import samplecnn
from benchmarks.timing import once
from genre_engine.compute import DTYPES

_CLIP = 59_049


def _model(precision: str, batch: int) -> Callable[[list[str]], list[Tensor]]:
    encode, head = samplecnn(DTYPES[precision]), torch.nn.Linear(512, 5)

    @torch.inference_mode()
    def probabilities(file: str) -> Tensor:
        clips = torch.from_numpy(read(file)).unfold(0, _CLIP, _CLIP)
        return head(torch.cat([encode(some) for some in clips.split(batch)]).float()).softmax(1).mean(0)

    return lambda files: [probabilities(file) for file in files]


def script(files: list[str], precision: str, batch: int) -> None:
    print(_model(precision, batch)(files))


def warm_seconds(first: str, files: list[str], precision: str, batch: int) -> float:
    (predict := _model(precision, batch))([first])
    return once(lambda: predict(files))
