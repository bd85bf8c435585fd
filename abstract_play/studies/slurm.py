"""Runs a sweep as a Slurm job array, through submitit."""

import io
import os
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stderr
from itertools import count
from pathlib import Path
from typing import Any

from abstract_play.runs.scheduler import Job, TrainingProcess, outcomes, stop
from abstract_play.runs.settings import Settings
from abstract_play.support.errors import UserError

try:
    import submitit
    from submitit.core.utils import FailedJobError, FailedSubmissionError
except ImportError:
    raise UserError("Slurm needs submitit: install abstract-play with the slurm extra.") from None

# sbatch refuses a job that has both a default and one of these.
_REPLACED_BY = {"mem": {"mem_per_cpu", "mem_per_gpu"}, "cpus_per_task": {"cpus_per_gpu"}}
_NUMBERS = {"time", "nodes", "ntasks_per_node", "array_parallelism", "signal_delay_s"}  # submitit does sums with these
_SWITCHES = {"exclusive", "stderr_to_stdout", "use_srun"}
_MOST_TIME_OUTS, _SECONDS_BETWEEN_QUERIES = 100, 30


class SlurmRun:
    """One job. It trains in a child, as submitit's signal handler cannot wait for its own thread to save."""

    def __init__(self) -> None:
        self._children: list[TrainingProcess] = []

    def __call__(self, runs: Job) -> str | None:
        """Trains the runs, and returns the cause if it failed."""
        self._children.append(child := TrainingProcess(runs))
        child.reader.join()
        if child.process.returncode == -signal.SIGTERM and not child.was_stopped:
            # Slurm is ending the job, and the run has saved. To return would mark a requeued job as done.
            time.sleep(600)
        return child.failure

    def checkpoint(self, runs: Job) -> Any:
        """submitit calls this before a time limit or pre-emption, and requeues what it returns."""
        stop(self._children)
        return submitit.helpers.DelayedSubmission(SlurmRun(), runs)


def train_on_slurm(
    queue: Sequence[Job], jobs: int, options: Mapping[str, Any], root: Path, signalled: Callable[[], bool]
) -> Iterator[tuple[Settings, str | None]]:
    """Yields each run as it ends, with the cause if it failed. Jobs that are left when it is stopped are cancelled."""
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError("Slurm's sbatch and srun are not on the PATH.")
    # Job numbers can repeat, and an old result must not pass for a new job's.
    logs = root / ".slurm" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    executor = submitit.SlurmExecutor(logs, max_num_timeout=_MOST_TIME_OUTS)
    parameters, refusals = _parameters(options, jobs, max(map(len, queue))), (FailedJobError, FailedSubmissionError)
    try:
        executor.update_parameters(**parameters)
        with redirect_stderr(io.StringIO()):  # submitit prints sbatch's complaint as well as raising it.
            submitted = executor.map_array(SlurmRun(), queue)
    except (ValueError, TypeError, AttributeError, *refusals) as error:
        # After its first line, submitit's own error lists every parameter, or gives advice that is of no use here.
        lines = str(error).strip().splitlines()[: None if isinstance(error, FailedJobError) else 1]
        raise UserError(f"Slurm did not take the jobs: {' '.join(lines) or 'sbatch gave no reason.'}") from None
    waiting = list(zip(queue, submitted, strict=True))
    try:
        for second in count(1):
            if not waiting or signalled():
                return
            time.sleep(1)
            lost = _left_the_queue([job for _, job in waiting]) if second % _SECONDS_BETWEEN_QUERIES == 0 else []
            for runs, job in [pair for pair in waiting if pair[1] in lost or pair[1].paths.result_pickle.exists()]:
                waiting.remove((runs, job))
                if job.paths.result_pickle.exists() and not job.exception():
                    yield from outcomes(runs, job.result())
                else:
                    yield from outcomes(runs, f"job {job.job_id} failed; see {job.paths.stderr}")
    finally:
        if waiting:
            subprocess.run(["scancel", *(job.job_id for _, job in waiting)])


def _parameters(options: Mapping[str, Any], jobs: int, runs_each: int) -> dict[str, Any]:
    """submitit's parameters, from options that may be named as for sbatch, and be text as on a command line."""
    given = {_plain(name): value for name, value in options.items()}
    for name, value in given.items():
        if name in _NUMBERS:
            if not str(value).strip().isdecimal():
                raise UserError(f"Slurm's {name} is a whole number{' of minutes' * (name == 'time')}, not {value!r}.")
            given[name] = int(value)
        elif name in _SWITCHES and str(value).lower() in ("true", "false"):
            # sbatch has no --exclusive=False.
            given[name] = str(value).lower() == "true" or (None if name == "exclusive" else False)
        elif name in ("setup", "teardown") and value is not None:
            given[name] = [value] if isinstance(value, str) else list(value)
        elif name == "srun_args" and isinstance(value, str):
            given[name] = shlex.split(value)
    if not isinstance(additional := given.get("additional_parameters") or {}, Mapping):
        raise UserError("Slurm's additional_parameters is a dictionary of sbatch's options, so it needs Python.")
    named = {*given, *map(_plain, additional)}
    usual = {"job_name": "abstract-play", "time": 240, "cpus_per_task": 1 + runs_each, "mem": f"{3 + runs_each}G"}
    defaults = {name: value for name, value in usual.items() if not named & _REPLACED_BY.get(name, set())}
    return defaults | {"array_parallelism": jobs} | given


def _plain(option: str) -> str:
    return option.strip().lstrip("-").replace("-", "_").lower()


def _left_the_queue(jobs: list[Any]) -> list[Any]:
    """A job that is cancelled or killed writes no result. submitit would ask `sacct`, which not every cluster has."""
    # Without --all it omits hidden partitions, and variables such as SQUEUE_PARTITION would narrow it too.
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    listing = subprocess.run(command, capture_output=True, env=environment)
    queued = set(os.fsdecode(listing.stdout).split())
    return [job for job in jobs if listing.returncode == 0 and job.job_id not in queued]
