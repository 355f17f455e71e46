"""SampleCNN features against the baseline: python -m benchmarks.encoder GTZAN"""

import statistics
import sys
import time

import numpy as np
import psutil
import torch

from benchmarks import baseline
from benchmarks.bench import report, scratch
from genre_engine.audio.decode import decode
from genre_engine.compute import Compute
from genre_engine.datasets import load_dataset
from genre_engine.encoders.load import load_encoder
from genre_engine.spec.datasets import Gtzan
from genre_engine.spec.encoders import SampleCnn

ROUNDS = 3


def ours(clips: np.ndarray, precision: str) -> tuple[np.ndarray, float, bool]:
    """The features, clips a second, and whether the hardware has bf16."""
    compute = Compute("auto", psutil.cpu_count())
    encoder = load_encoder(SampleCnn(weights="random"), "", precision, compute)

    @torch.inference_mode()
    def encode(batch: torch.Tensor) -> torch.Tensor:
        return encoder.encode(batch.to(compute.device)).cpu()

    batches = torch.from_numpy(clips).split(encoder.batch)
    list(compute.map(encode, batches[: compute.lanes]))
    began = time.perf_counter()
    features = torch.cat(list(compute.map(encode, batches)))
    return features.numpy(), len(clips) / (time.perf_counter() - began), compute.has_bf16


def error(features: np.ndarray, exact: np.ndarray) -> str:
    deviation = (exact - exact.mean(0)).std()
    difference = np.abs(features - exact) / deviation
    return f"error {np.sqrt(np.mean(difference**2)):.1e} of the spread (largest {difference.max():.1e})"


def main(gtzan: str) -> None:
    tracks = load_dataset(Gtzan(path=gtzan)).tracks[::4]
    clips = np.stack([decode(track.source)[200_000 : 200_000 + baseline.CLIP] for track in tracks])
    theirs, rates = [], {"fp32": [], "bf16": []}
    for _ in range(ROUNDS):
        exact, rate, batch = baseline.apart(baseline.time_encoder, clips)
        theirs.append(rate)
        report(f"baseline, batch {batch}", f"{rate:.1f} clips/s")
        features, rate, has_bf16 = baseline.apart(ours, clips, "fp32")
        rates["fp32"].append(rate)
        report("genretui, fp32", f"{rate:.1f} clips/s, {error(features, exact)}")
        if has_bf16:
            features, rate, _ = baseline.apart(ours, clips, "bf16")
            rates["bf16"].append(rate)
            report("genretui, bf16", f"{rate:.1f} clips/s, {error(features, exact)}")
    if not has_bf16:
        report(
            "genretui, bf16, emulated and so not timed", error(baseline.apart(ours, clips[::4], "bf16")[0], exact[::4])
        )
    for precision, measured in rates.items():
        if measured:
            report(
                f"{precision} over the baseline, by medians",
                f"{statistics.median(measured) / statistics.median(theirs):.2f}×",
            )


if __name__ == "__main__":
    with scratch():
        main(sys.argv[1])
