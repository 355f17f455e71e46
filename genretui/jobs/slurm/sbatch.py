"""Sending a job's workers to Slurm through submitit."""

import contextlib
import io
import re
import shlex
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from submitit import SlurmExecutor
from submitit.core.utils import FailedJobError, FailedSubmissionError

from genre_engine.spec.slurm import Slurm
from genretui.jobs.queue import Job, SlurmWorker
from genretui.jobs.slurm.commands import SlurmError, slurm
from genretui.store.lines import append_line, log_line

_WARNING_SECONDS = 90
# The variables by which sbatch's environment would overrule a script's options.
_VARIABLES = {"time": "TIMELIMIT", "mem": "MEM_PER_NODE"}
# As sinfo shows a node's GPUs, such as gpu:4 or gpu:a100:4(S:0-1).
_GPU_GRES = re.compile(r"(?:^|,)gpu:(?:([^:,(]+):)?(\d+)")


class _Executor(SlurmExecutor):
    """Runs a command in place of a pickled function, since submitit rewrites any % in the folder of its pickles."""

    def send(self, command: str, worker: SlurmWorker) -> str:
        self._worker = worker
        return self._submit_command(command).job_id

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        self._worker.script.write_bytes(submission_file_path.read_bytes())
        given = self.parameters["additional_parameters"]
        unset = [f"--unset=SBATCH_{_VARIABLES.get(key, key).upper().replace('-', '_')}" for key in given]
        # A script's directives cannot hold every path. Slurm expands % in this one, unless it has a backslash.
        log = str(self._worker.log)
        pattern = log.replace("\\", "\\\\") if "\\" in log else log.replace("%", "%%")
        return ["env", *unset, "sbatch", f"--output={pattern}", f"--error={pattern}", str(self._worker.script)]


def _gpus_per_node(settings: Slurm) -> int:
    """The most GPUs of the wanted type that a node of the partition has."""
    chosen = f"--partition={settings.partition}" if settings.partition else "--all"
    rows = (line.partition("|") for line in slurm("sinfo", "--noheader", "--format=%P|%G", chosen))
    nodes = [gres for name, _, gres in rows if settings.partition or name.endswith("*")]
    counts = [[int(n) for kind, n in _GPU_GRES.findall(gres) if settings.gpu_type in ("", kind)] for gres in nodes]
    return max(map(sum, counts), default=0)


def workers_per_job(settings: Slurm, device: str) -> int:
    """For workers that train together. A job's cgroup hides other jobs' GPUs from NCCL, so a node's are one job."""
    return 1 if settings.gpus < 2 or device == "cpu" else max(1, min(settings.gpus, _gpus_per_node(settings)))


def _options(settings: Slurm, workers: int, *, with_card: bool) -> dict[str, object]:
    warning = min(_WARNING_SECONDS, settings.seconds // 4) if settings.seconds else _WARNING_SECONDS
    chosen = {
        **{key: getattr(settings, key) for key in ("partition", "time", "account", "qos", "constraint")},
        "cpus-per-task": settings.cpus * workers if settings.cpus else workers * (workers > 1),
        "mem": re.sub(r"\d+", lambda amount: str(int(amount[0]) * workers), settings.memory),
        "gres": with_card and ":".join(filter(None, ("gpu", settings.gpu_type, str(workers)))),
    }
    # B: signals the batch script, which has become the worker. The command line names the real output.
    needed = {"requeue": True, "signal": f"B:USR2@{max(1, warning)}", "export": "ALL", "output": "/dev/null"}
    return {**settings.further, **{key: value for key, value in chosen.items() if value}, **needed}


def send(job: Job, settings: Slurm, variables: Mapping[str, str]) -> None:
    """Raises `SlurmError` with Slurm's reason, perhaps after some of the workers were accepted."""
    wants_card = settings.gpus > 0 and job.device != "cpu"
    with_card = wants_card and (job.device == "cuda" or bool(settings.gpu_type) or _gpus_per_node(settings) > 0)
    exports = {**variables} if with_card else {**variables, "CUDA_VISIBLE_DEVICES": ""}
    setup = [f"export {name}={shlex.quote(value)}" for name, value in exports.items()]
    # submitit prints a refusal besides raising it.
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        executor = _Executor(folder)
        for workers in job.slurm_jobs():
            worker = workers[0]
            executor.update_parameters(
                time=None,
                wckey=None,
                job_name=None,
                use_srun=False,
                stderr_to_stdout=True,
                setup=["trap '' USR2", *setup],  # until the worker listens, the signal would kill it
                additional_parameters=_options(settings, len(workers), with_card=with_card) | {"job-name": worker.name},
            )
            arguments = ["-P", "-m", "genretui.jobs.slurm.node", str(job.store.root), job.id]
            arguments += [str(one.number) for one in workers]
            try:
                slurm_id = executor.send(f"exec {shlex.join([sys.executable, *arguments])}", worker)
            except (FailedJobError, FailedSubmissionError) as error:
                reason = "; ".join(line.removeprefix("sbatch: error: ") for line in str(error).splitlines())
                raise SlurmError(f"Slurm refused the job, so nothing was queued: {reason}") from None
            append_line(
                worker.log, log_line(f"sent as Slurm job {slurm_id}, {'with' if with_card else 'without'} a GPU")
            )
