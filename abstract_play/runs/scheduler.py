"""Trains runs in processes of their own, for seeds, sweeps and Slurm. On a CPU that beats `vmap`."""

import math
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from abstract_play.runs.devices import ON_DEMAND, Devices
from abstract_play.runs.progress import Report
from abstract_play.runs.runner import train_here
from abstract_play.runs.settings import Settings
from abstract_play.runs.stopping import deadline_after
from abstract_play.support.errors import UserError, one_line
from abstract_play.support.printing import prepare_program
from abstract_play.support.workers import Child, limit_cores, usable_cores

_SHARING = {"PJRT_NPROC": "1", "OMP_NUM_THREADS": "1"} | ON_DEMAND  # Several processes share the machine.
_MOST_SEEDS = 16  # In one job. One thread reads the texts of them all.

type Job = Sequence[Settings]  # The planned runs that one process trains.


def seeds_together(planned: Sequence[Settings], least_jobs: int = 1) -> list[Job]:
    """Jobs for accelerators, each of runs that differ only in their seed. It splits them to make `least_jobs`."""
    alike: dict[Any, list[Settings]] = defaultdict(list)
    for settings in planned:
        alike[replace(settings, seed=0, out=None) if settings.stacks_seeds else settings.out].append(settings)
    jobs: list[Job] = []
    for runs in alike.values():
        parts = min(len(runs), max(math.ceil(len(runs) / _MOST_SEEDS), least_jobs // len(alike)))
        jobs += [runs[part::parts] for part in range(parts)]
    return jobs


def train_in_processes(
    jobs: Sequence[Job],
    at_once: int,
    signalled: Callable[[], bool],
    report: Report,
    devices: Devices,
    deadline: float = math.inf,
    **environment: str,
) -> Iterator[tuple[Settings, str | None]]:
    """Trains jobs `at_once`, and yields each run as its job ends, with the cause if it failed.

    Each job gets an equal share of the cores, and the least busy of the `devices`. Each wave of jobs gets an equal
    share of the time to `deadline`. `report` gets the steps of all of them.
    """
    cores, now, waves = usable_cores(), time.monotonic(), math.ceil(len(jobs) / at_once)
    waiting = [(job, now + (deadline - now) * (1 + n // at_once) / waves) for n, job in enumerate(jobs)]
    started, running, share = list[TrainingProcess](), dict[TrainingProcess, int](), max(1, cores // at_once)
    try:
        while (waiting or running) and not signalled():
            # Jobs beyond one a core wait until one has compiled, and then find its programs in the cache.
            while waiting and len(running) < (
                at_once if any(child.has_compiled for child in started) else min(at_once, cores)
            ):
                job, its_deadline = waiting.pop(0)
                device = min(range(devices.number), key=list(running.values()).count, default=0)
                workers = math.ceil((share - 1) / len(job))
                job = [replace(run, workers=workers) if run.workers is None else run for run in job]
                its_own = environment | devices.environment(device) | limit_cores(share)
                started.append(TrainingProcess(job, its_deadline, **its_own))
                running[started[-1]] = device
            time.sleep(0.1)
            for child in [child for child in running if not child.reader.is_alive()]:
                del running[child]
                yield from outcomes(child.job, child.failure)
            steps = sum(child.latest.get("env_steps", 0) * len(child.job) for child in started)
            report(steps, [child.latest for child in started])
    finally:
        stop(list(running))


def outcomes(job: Job, failure: str | None) -> Iterator[tuple[Settings, str | None]]:
    """Each run of a job that has ended. Its failure is not held against a run that was finished by then."""
    return ((settings, failure if settings.steps_left() else None) for settings in job)


def stop(children: Sequence["TrainingProcess"]) -> None:
    """Tells them to save and stop, and returns once they all have."""
    while running := [child for child in children if child.reader.is_alive()]:
        for child in running:  # Again and again, because a child ignores the signal while it starts.
            child.was_stopped = True
            child.process.terminate()
        running[0].reader.join(0.2)


class TrainingProcess(Child):
    """Trains one job. `latest` has its newest counters, and the thread `reader` ends when it does."""

    def __init__(self, job: Job, deadline: float = math.inf, **environment: str) -> None:
        sharing = {name: os.environ.get(name, value) for name, value in _SHARING.items()}
        super().__init__(_serve, **sharing, **environment, PYTHONPATH=os.pathsep.join(sys.path))
        self.job, self.was_stopped, self.latest = job, False, dict[str, Any]()
        # cloudpickle can send a loss or an agent that a script or a notebook defines.
        self.post(cloudpickle.dumps(([replace(settings, progress=False) for settings in job], deadline)))
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    @property
    def has_compiled(self) -> bool:
        """Whether the run is past its start."""
        return bool(self.latest.get("updates") or self.latest.get("episodes")) or not self.reader.is_alive()

    @property
    def failure(self) -> str | None:
        """Why the process failed, if it has."""
        status = self.process.returncode
        if not status or (self.was_stopped and status == -signal.SIGTERM):
            return None
        ending = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return self.latest.get("error", f"its process {ending}")

    def _read(self) -> None:
        while message := self.reply(None):
            self.latest |= message
        self.process.wait()


def _serve(connection: Connection) -> None:
    started = time.monotonic()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # The parent and Slurm end a run this way, and it then saves.
    prepare_program()
    os.dup2(2, 1)  # What a user's code prints should be seen.
    job, deadline = cloudpickle.loads(connection.recv())
    try:
        train_here(job, min(deadline, deadline_after(job[0].minutes, started)), connection.send)
    except (UserError, OSError, MemoryError) as error:
        connection.send({"error": one_line(error)})
        sys.exit(1)
    except Exception as error:  # Such as a mistake in a user's loss, whose traceback is of use too.
        connection.send({"error": f"{type(error).__name__}: {one_line(error)[:300]}"})
        raise
