"""SampleCNN features against the baseline: python -m benchmarks.encoder GTZAN"""

import statistics
import sys
import time

import numpy as np
import psutil
import torch

from benchmarks import baseline
from benchmarks.bench import TUNED_MALLOC, report, scratch, with_variables
from genre_engine.audio.cache import audio_of
from genre_engine.compute import Compute
from genre_engine.datasets import load_dataset
from genre_engine.encoders.load import load_encoder
from genre_engine.spec.datasets import Gtzan
from genre_engine.spec.encoders import SampleCnn
from genretui.jobs.submit import WORKER_VARIABLES

ROUNDS = 5


def ours(clips: np.ndarray, precision: str) -> tuple[np.ndarray, float]:
    """The features, and clips a second."""
    compute = Compute("auto", psutil.cpu_count())
    encoder = load_encoder(SampleCnn(weights="random"), "", precision, compute)

    @torch.inference_mode()
    def encode(batch: torch.Tensor) -> torch.Tensor:
        return encoder.encode(batch.to(compute.device)).cpu()

    batches = torch.from_numpy(clips).split(encoder.batch)
    list(compute.map(encode, batches[: compute.lanes]))
    began = time.perf_counter()
    features = torch.cat(list(compute.map(encode, batches)))
    return features.numpy(), len(clips) / (time.perf_counter() - began)


def error(features: np.ndarray, exact: np.ndarray) -> str:
    deviation = (exact - exact.mean(0)).std()
    difference = np.abs(features - exact) / deviation
    return f"error {np.sqrt(np.mean(difference**2)):.1e} of the spread (largest {difference.max():.1e})"


def real_clips(gtzan: str) -> np.ndarray:
    tracks = load_dataset(Gtzan(path=gtzan)).tracks[::4]
    return np.stack([audio_of(track).clip(200_000, baseline.CLIP) for track in tracks])


def main(gtzan: str) -> None:
    clips = real_clips(gtzan)
    rates: dict[str, list[float]] = {"baseline": [], "baseline, tuned malloc": [], "fp32": [], "bf16": []}
    for _ in range(ROUNDS):
        for name, variables in (("baseline", {}), ("baseline, tuned malloc", TUNED_MALLOC)):
            with with_variables(variables):
                exact, rate, batch = baseline.apart(baseline.time_encoder, clips)
            rates[name].append(rate)
            report(f"{name}, batch {batch}", f"{rate:.1f} clips/s")
        for precision in ("fp32", "bf16") if Compute("auto", 1).has_bf16 else ("fp32",):
            with with_variables(WORKER_VARIABLES):
                features, rate = baseline.apart(ours, clips, precision)
            rates[precision].append(rate)
            report(f"genretui, {precision}", f"{rate:.1f} clips/s, {error(features, exact)}")
    for precision in filter(rates.get, ("fp32", "bf16")):
        rate = statistics.median(rates[precision])
        report(f"genretui, {precision}, median", f"{rate:.0f} clips/s")
        for peer in ("baseline", "baseline, tuned malloc"):
            report(f"  over the {peer}", f"{rate / max(rates[peer]):.1f}× to {rate / min(rates[peer]):.1f}×")


if __name__ == "__main__":
    with scratch():
        main(sys.argv[1])
