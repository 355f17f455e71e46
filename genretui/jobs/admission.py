"""Before a job is queued: the GPUs that it may take, and the memory that it will wait for."""

from collections.abc import Sequence

from genre_engine.errors import InputError
from genre_engine.training.gpu_memory import activation_bytes, needed_bytes, what_to_lower
from genretui.jobs.cards import Card, cards_in
from genretui.jobs.planner import PlannedRun
from genretui.jobs.usable_gpus import WITHOUT_GPU, probe, usable_gpus
from genretui.store.experiments import Resources
from genretui.text import gigabytes


def gpus_for(runs: Sequence[PlannedRun], resources: Resources) -> tuple[list[Card], int, int]:
    """The GPUs on which the runs can train, the number of workers, and the bytes that each worker needs."""
    device = runs[0].spec.train.device
    if device == "cpu" or not (gpus := usable_gpus(cards_in(resources.visible_cards))):
        if device == "cuda" and not probe(None).gpus:
            raise InputError(f'train.device is "cuda" but there is no GPU; see `genretui doctor`, {WITHOUT_GPU}')
        return [], 1, 0
    workers = min(resources.gpus or len(gpus), len(gpus))
    datasets = {run.dataset.digest: run.dataset for run in runs}
    train_tracks = {digest: len(dataset.part("train")) for digest, dataset in datasets.items()}
    sizes = [(run.spec, train_tracks[run.dataset.digest], workers) for run in runs]
    largest = max(sizes, key=lambda size: activation_bytes(*size))
    least, totals = activation_bytes(*largest), {gpu: gpu.total_bytes() for gpu in gpus}
    if not (gpus := [gpu for gpu, total in totals.items() if total is None or total > least]):
        raise InputError(
            f"training {largest[0].encoder.kind} needs at least {gigabytes(least)} of GPU memory, but the largest GPU "
            f"has {gigabytes(max(filter(None, totals.values())))}; {what_to_lower(largest[0])}"
        )
    return gpus, min(workers, len(gpus)), needed_bytes(*largest)
