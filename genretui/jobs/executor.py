"""Doing a task. A failure is pinned on the runs that have it, and the others go on."""

import contextlib
import gc
import time
import traceback
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from genre_engine.audio.fingerprints import Fingerprints
from genre_engine.audio.survey import survey
from genre_engine.compute import Compute
from genre_engine.datasets.digests import file_digest
from genre_engine.datasets.division import divide
from genre_engine.datasets.findings import Findings
from genre_engine.datasets.tracks import Dataset, Listing, Track
from genre_engine.encoders.weights import parent_of
from genre_engine.errors import InputError, is_disk_full
from genre_engine.files import write_atomic
from genre_engine.gpu_errors import BrokenCuda
from genre_engine.graphs import forget_graphs
from genre_engine.spec.encoders import SampleCnn, sources_of
from genre_engine.training.contrastive import Pretraining
from genre_engine.training.feature_set import FeatureSet
from genre_engine.training.gpu_memory import what_to_lower
from genre_engine.training.table import FeatureTable, Parts, distinct_clips, gather, recipe_of
from genretui.jobs.claims import Claim, claim_runs
from genretui.jobs.fitting import Unwanted, fit_heads, fit_whole
from genretui.jobs.gpu_shortage import with_enough_memory
from genretui.jobs.monitor import Monitor
from genretui.jobs.parents import fingerprints_of, refuse_if_any, trained_weights
from genretui.jobs.planner import PlannedRun
from genretui.jobs.queue import Job
from genretui.jobs.saved_splits import save_split
from genretui.jobs.speeds import Speeds
from genretui.jobs.tasks import Task, encoder_key
from genretui.jobs.teams import Team, assist
from genretui.jobs.usable_gpus import no_usable_gpu, probe
from genretui.store.runs import SETTLED, DamagedRun, RunFolder
from genretui.text import counted


class Executor:
    def __init__(self, job: Job, monitor: Monitor) -> None:
        self._job, self._monitor = job, monitor
        self._loaded: dict[Hashable, tuple[FeatureSet, list[str | None]]] = {}
        self._findings: dict[Listing, Findings] = {}
        self._settled: dict[str, Dataset] = {}
        self._heard: dict[tuple[str, str], list[Track]] = {}
        self._tables: dict[Hashable, tuple[FeatureTable, list[Parts]]] = {}
        self._speeds = Speeds()
        try:
            self._compute = Compute("cuda" if monitor.card else job.device, job.threads)
        except InputError:
            if monitor.card:
                raise no_usable_gpu([monitor.card], probe([monitor.card])) from None
            raise
        monitor.state.device = self._compute.name
        monitor.say(f"working on {self._compute.name} with {self._compute.lanes} lanes")

    def _release_gpu(self) -> None:
        """Hold nothing on the GPU, and for the rest of this task no more than is needed."""
        self._loaded.clear()
        self._tables.clear()
        forget_graphs()
        gc.collect()
        self._compute.saves_memory = True
        self._compute.release_memory()

    def _with_enough_memory(self, work: Callable[[], None], runs: Sequence[PlannedRun]) -> None:
        advice = what_to_lower(runs[0].spec)
        with_enough_memory(work, self._release_gpu, lambda: self._check_wanted(runs), self._monitor, advice)

    def remember_speeds(self) -> None:
        self._speeds.save()

    def do(self, task: Task) -> None:
        runs = [run for run in task.runs if run.id in self._monitor.wanted and self._is_open(run)]
        if not runs:
            return
        self._monitor.state.serving = [run.id for run in runs]
        try:
            preparing = {"load": self._load, "decode": self._decode, "encode": self._encode}
            if task.stage in preparing:
                self._with_enough_memory(lambda: preparing[task.stage](task, runs), runs)
            else:
                self._train(task, runs)
        except Unwanted:
            pass
        except Exception as error:
            if is_disk_full(error) or task.stage.endswith("train"):
                raise
            self._monitor.say(f"could not {task.stage}:\n{traceback.format_exc()}")
            # Training makes what decoding and encoding left undone, and so finds the runs that are at fault.
            if task.stage == "load" or (isinstance(error, InputError) and task.stage == "decode"):
                for run in runs:
                    for claims in claim_runs(self._job, [run], self._monitor):
                        claims[0].fail(error)
            if self._compute.is_broken_by(error):
                self._job.mark_done(task.key)
                raise BrokenCuda from error
        finally:
            self._compute.saves_memory = False

    def idle(self, tasks: Sequence[Task], seconds: float) -> None:
        """Wait, and join any pre-training among the tasks whose worker asks for it."""
        runs = {run.id: run for task in tasks if task.stage == "pretrain" for run in task.runs}
        if not runs:
            time.sleep(seconds)
            return

        def count(clips: int) -> None:
            self._monitor.clips += clips

        def trainee_for(run_id: str) -> Pretraining:
            run, state = runs[run_id], self._monitor.state
            state.stage, state.serving = "pretrain", [run_id]
            self._monitor.say(f"joining the pre-training of {run_id}")
            return Pretraining(run.spec, self._data(run), self._features(run)[0].first, count)

        try:
            assist(self._job, seconds, self._compute.precisions, trainee_for)
        except Exception as error:
            self._monitor.say(f"could not go on with that pre-training:\n{traceback.format_exc()}")
            if self._compute.is_broken_by(error):
                raise BrokenCuda from error
            time.sleep(seconds)

    def _is_open(self, run: PlannedRun) -> bool:
        try:
            return RunFolder(self._job.store, run.id).current.read()["status"] not in SETTLED
        except DamagedRun:
            return True

    def _check_wanted(self, runs: Sequence[PlannedRun]) -> None:
        if not any(run.id in self._monitor.wanted for run in runs):
            raise Unwanted

    def _features(self, run: PlannedRun) -> tuple[FeatureSet, list[str | None]]:
        """The run's encoders, and the store's copies of their weights. One run's are in memory at a time."""
        key, store = encoder_key(run), self._job.store
        if key not in self._loaded:
            self._loaded.clear()
            self._tables.clear()
            if run.parent:
                fingerprints_of(store, run.parent)
            parents = map(parent_of, sources_of(run.spec.encoder))
            stored = [RunFolder(store, parent).weights if parent else None for parent in parents]
            features, files = FeatureSet(run.spec, run.weights, self._compute, stored), []
            for source in features.sources.values():
                files.append(file := source.weights_digest and f"weights/{source.weights_digest}.safetensors")
                if file and not ((copy := store.root / file).exists() and file_digest(copy) == source.weights_digest):
                    write_atomic(copy, source.encoder.saved())
            self._loaded[key] = features, files
        return self._loaded[key]

    def _data(self, run: PlannedRun) -> Dataset:
        """The run's data set as its decoded audio settles it."""
        draft = run.dataset
        if draft.listing not in self._findings:
            self._findings[draft.listing] = survey(draft.listing.tracks, self._job.threads)
        if draft.digest not in self._settled:
            dataset = divide(run.spec.dataset, draft.listing, self._findings[draft.listing], run.spec.fold)
            dataset = replace(dataset, family=draft.family)
            save_split(self._job.store, dataset, [self._job.experiment], run.id)
            self._settled[draft.digest] = dataset
        return self._settled[draft.digest]

    def _load(self, task: Task, runs: Sequence[PlannedRun]) -> None:
        self._features(runs[0])

    def _decode(self, task: Task, runs: Sequence[PlannedRun]) -> None:
        def progress(done: int) -> None:
            self._check_wanted(runs)
            self._monitor.advance(done)

        self._monitor.say(f"decoding {len(task.tracks)} tracks")
        self._findings[runs[0].dataset.listing] = survey(task.tracks, self._job.threads, progress)

    def _encode(self, task: Task, runs: Sequence[PlannedRun]) -> None:
        (features, _), specs = self._features(runs[0]), [run.spec for run in runs]
        files = {track.source for track in task.tracks}
        tracks = [track for track in self._data(runs[0]).tracks if track.source in files]
        began, clips = time.monotonic(), 0
        for number, source in enumerate(features.sources.values()):
            encoded_before, clips_before = source.encoded, self._monitor.clips
            for done, _ in enumerate(source.prepare((t, distinct_clips(specs, t)[0]) for t in tracks), 1):
                self._check_wanted(runs)
                self._monitor.advance((number + done / len(tracks)) / len(features.sources) * task.size)
                self._monitor.clips = clips_before + source.encoded - encoded_before
            clips = max(clips, source.encoded - encoded_before)
        if clips:
            self._monitor.say(f"encoded {clips} clips of {len(task.tracks)} tracks in {features.precision}")
            self._speeds.note_encoding(specs[0], clips, time.monotonic() - began)

    def _train(self, task: Task, runs: Sequence[PlannedRun]) -> None:
        for claims in claim_runs(self._job, runs, self._monitor):
            self._monitor.say(f"training {counted(len(claims), f'{runs[0].spec.network.head.kind} head')}")
            began, clips_before = time.monotonic(), self._monitor.clips
            is_apart = _apart_key(task) in self._job.done()
            for group in [[claim] for claim in claims] if is_apart else [claims]:
                self._fit_or_fail(task, group)
            if all(claim.record["status"] == "finished" for claim in claims):
                self._speeds.note_training(
                    [claim.run for claim in claims], self._monitor.clips - clips_before, time.monotonic() - began
                )

    def _check_fingerprints(self, claims: Sequence[Claim], dataset: Dataset, features: FeatureSet) -> None:
        """Refuse weights that were trained on the test tracks, and record what the runs themselves train on."""
        spec, store = claims[0].run.spec, self._job.store
        carried = {getattr(s, "weights", ""): own.encoder.fingerprints for s, own in features.sources.items()}
        inherited = {
            w: found for w in trained_weights(spec.encoder) if (found := fingerprints_of(store, w, carried[w]))
        }
        if spec.is_pretraining:
            claims[0].fingerprints = Fingerprints.of(dataset.part("train"), [*inherited.values()]).saved()
            write_atomic(claims[0].folder.fingerprints, claims[0].fingerprints)
            return
        for weights, found in inherited.items():
            if (weights, dataset.digest) not in self._heard:
                self._heard[weights, dataset.digest] = found.heard(dataset.part("test"))
            refuse_if_any(self._heard[weights, dataset.digest], weights)
        own = self._training_fingerprints(dataset)
        if spec.encoder.trains and isinstance(spec.encoder, SampleCnn):  # its weights can start another run
            fingerprints = Fingerprints.of((), [own, *inherited.values()]).saved()
            for claim in claims:
                claim.fingerprints = fingerprints

    def _training_fingerprints(self, dataset: Dataset) -> Fingerprints:
        """Of the training and validation tracks. The store keeps them for `evaluate`."""
        file = self._job.store.fingerprints(dataset.digest)
        with contextlib.suppress(FileNotFoundError, ValueError):
            return Fingerprints.read(file.read_bytes())
        found = Fingerprints.of(list({t.digest: t for t in dataset.tracks if t.split != "test"}.values()))
        file.parent.mkdir(exist_ok=True)
        write_atomic(file, found.saved())
        return found

    def _table(
        self, runs: Sequence[PlannedRun], dataset: Dataset, features: FeatureSet
    ) -> tuple[FeatureTable, list[Parts]]:
        """The last table is kept, since a grid's next head has the same clips."""
        specs = [run.spec for run in runs]
        key = encoder_key(runs[0]), specs[0].encoder, dataset.digest, tuple(map(recipe_of, specs))
        if key not in self._tables:
            self._tables.clear()
            self._tables[key] = gather(dataset, specs, features, lambda: self._check_wanted(runs))
        return self._tables[key]

    def _fit(self, claims: Sequence[Claim]) -> None:
        if not (claims := [claim for claim in claims if claim.is_open]):
            return
        runs = [claim.run for claim in claims]
        (features, weights_files), dataset = self._features(runs[0]), self._data(runs[0])
        for claim in claims:
            claim.start(features, weights_files, dataset)
        self._check_fingerprints(claims, dataset, features)
        if runs[0].spec.encoder.trains:
            team = Team(self._job, runs[0].id, claims[0].folder.say)
            fit_whole(claims, dataset, features.first, self._monitor, team)
        else:
            fit_heads(claims, dataset, *self._table(runs, dataset, features), self._compute, self._monitor)

    def _fit_or_fail(self, task: Task, claims: Sequence[Claim]) -> None:
        """Heads that fail together are trained again one by one, which finds those at fault."""
        runs = [claim.run for claim in claims]
        is_one_network = len(claims) == 1 or runs[0].spec.encoder.trains
        try:
            if is_one_network:
                self._with_enough_memory(lambda: self._fit(claims), runs)
            else:
                self._fit(claims)
        except Unwanted:
            raise
        except Exception as error:
            if is_disk_full(error):
                raise
            if is_one_network:
                for claim in (claim for claim in claims if claim.is_open):
                    claim.fail(error)
            else:
                self._monitor.say(f"could not train these heads together:\n{traceback.format_exc()}")
            if self._compute.is_broken_by(error):
                self._job.mark_done(_apart_key(task))
                raise BrokenCuda from error
        else:
            return
        for claim in claims:
            if claim.is_open:
                self._fit_or_fail(task, [claim])


def _apart_key(task: Task) -> str:
    """Among the job's finished tasks, it tells a new process to train this task's runs one by one."""
    return f"{task.key}-apart"
