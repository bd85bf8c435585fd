"""Runs a sweep as a Slurm job array, through submitit."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from abstract_play.errors import UserError
from abstract_play.skills.config import Config
from abstract_play.skills.plan import steps_left
from abstract_play.skills.processes import TrainingProcess, stop

try:
    import submitit
except ImportError:
    raise UserError("Slurm needs submitit: install abstract-play with the slurm extra.") from None

_DEFAULTS = {"job_name": "abstract-play", "time": 240, "cpus_per_task": 2, "mem": "4G"}
_MOST_TIME_OUTS, _SECONDS_BETWEEN_QUERIES = 100, 30


class SlurmRun:
    """One job. It trains in a child, as submitit's signal handler cannot wait for its own thread to save."""

    def __init__(self) -> None:
        self._children: list[TrainingProcess] = []

    def __call__(self, config: Config) -> str | None:
        self._children.append(child := TrainingProcess(config))
        child.reader.join()
        if child.process.returncode == -signal.SIGTERM:
            # Slurm is ending the job, and the run has saved. To return would mark a requeued job as done.
            time.sleep(600)
        return child.failure

    def checkpoint(self, config: Config) -> Any:
        """submitit calls this before a time limit or pre-emption, and requeues what it returns."""
        stop(self._children)
        return submitit.helpers.DelayedSubmission(SlurmRun(), config)


def train_on_slurm(
    configs: Sequence[Config], jobs: int, options: Mapping[str, Any], root: Path, signalled: Callable[[], bool]
) -> Iterator[tuple[Config, str | None]]:
    """Yields each run as it ends, with the cause if it failed. Jobs that are left when it is stopped are cancelled."""
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError("Slurm's sbatch and srun are not on the PATH.")
    # Job numbers can repeat, and an old result must not pass for a new job's.
    logs = root / ".slurm" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    executor = submitit.SlurmExecutor(logs, max_num_timeout=_MOST_TIME_OUTS)
    parameters: dict[str, Any] = {**_DEFAULTS, "array_parallelism": jobs}
    for name, value in options.items():
        parameters[name.replace("-", "_")] = int(value) if str(value).isdecimal() else value
    if not isinstance(parameters["time"], int):  # submitit does sums with it once the job is pre-empted
        raise UserError(f"Slurm's time is a whole number of minutes here, not {parameters['time']!r}.")
    try:
        executor.update_parameters(**parameters)
        submitted = executor.map_array(SlurmRun(), [replace(config, progress=False) for config in configs])
    except (ValueError, submitit.core.utils.FailedJobError) as error:
        raise UserError(f"Slurm did not take the jobs: {str(error).strip().splitlines()[0]}") from None
    waiting = list(zip(configs, submitted, strict=True))
    try:
        for second in count(1):
            if not waiting or signalled():
                return
            time.sleep(1)
            lost = _left_the_queue([job for _, job in waiting]) if second % _SECONDS_BETWEEN_QUERIES == 0 else []
            for config, job in [(own, job) for own, job in waiting if job in lost or job.paths.result_pickle.exists()]:
                waiting.remove((config, job))
                if job.paths.result_pickle.exists() and not job.exception():
                    yield config, job.result()
                else:
                    yield config, f"job {job.job_id} failed; see {job.paths.stderr}" if steps_left(config) else None
    finally:
        if waiting:
            subprocess.run(["scancel", *(job.job_id for _, job in waiting)])


def _left_the_queue(jobs: list[Any]) -> list[Any]:
    """A job that is cancelled or killed writes no result. submitit would ask `sacct`, which not every cluster has."""
    listing = subprocess.run(["squeue", "--me", "--array", "--noheader", "--format=%i"], capture_output=True, text=True)
    queued = set(listing.stdout.split())
    return [job for job in jobs if listing.returncode == 0 and job.job_id not in queued]
