"""Trains runs in processes of their own, for seeds, sweeps and Slurm. On a CPU that beats `vmap`."""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from abstract_play.runs.progress import Report
from abstract_play.runs.runner import train_here
from abstract_play.runs.settings import Settings
from abstract_play.runs.stopping import deadline_after
from abstract_play.support.errors import UserError, one_line
from abstract_play.support.printing import prepare_program
from abstract_play.support.workers import Child, usable_cores

# Several processes share the cores, or an accelerator's memory.
_SHARING = {"PJRT_NPROC": "1", "OMP_NUM_THREADS": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def train_in_processes(
    planned: Sequence[Settings],
    jobs: int,
    signalled: Callable[[], bool],
    report: Report,
    deadline: float = math.inf,
    **environment: str,
) -> Iterator[tuple[Settings, str | None]]:
    """Trains `jobs` runs at a time, and yields each as it ends, with the cause if it failed.

    Each wave of `jobs` runs gets an equal share of the time to `deadline`. `report` gets the steps of all of them.
    """
    cores, now, waves = usable_cores(), time.monotonic(), math.ceil(len(planned) / jobs)
    waiting = [(settings, now + (deadline - now) * (1 + n // jobs) / waves) for n, settings in enumerate(planned)]
    started, running = list[TrainingProcess](), list[TrainingProcess]()
    try:
        while (waiting or running) and not signalled():
            # Runs beyond one a core wait until one has compiled, and then find its programs in the cache.
            while waiting and len(running) < (
                jobs if any(child.has_compiled for child in started) else min(jobs, cores)
            ):
                settings, its_deadline = waiting.pop(0)
                workers = max(0, cores // jobs - 1) if settings.workers is None else settings.workers
                running.append(TrainingProcess(replace(settings, workers=workers), its_deadline, **environment))
                started.append(running[-1])
            time.sleep(0.1)
            for child in [child for child in running if not child.reader.is_alive()]:
                running.remove(child)
                yield child.settings, child.failure
            report(sum(child.latest.get("env_steps", 0) for child in started), [child.latest for child in started])
    finally:
        stop(running)


def stop(children: Sequence["TrainingProcess"]) -> None:
    """Tells them to save and stop, and returns once they all have."""
    while running := [child for child in children if child.reader.is_alive()]:
        for child in running:  # Again and again, because a child ignores the signal while it starts.
            child.was_stopped = True
            child.process.terminate()
        running[0].reader.join(0.2)


class TrainingProcess(Child):
    """Trains one planned run. `latest` has its newest counters, and the thread `reader` ends when it does."""

    def __init__(self, settings: Settings, deadline: float = math.inf, **environment: str) -> None:
        sharing = {name: os.environ.get(name, value) for name, value in _SHARING.items()}
        super().__init__(_serve, **sharing, **environment, PYTHONPATH=os.pathsep.join(sys.path))
        self.settings, self.was_stopped, self.latest = settings, False, dict[str, Any]()
        # cloudpickle can send a loss or an agent that a script or a notebook defines.
        self.post(cloudpickle.dumps((replace(settings, progress=False), deadline)))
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
    settings, deadline = cloudpickle.loads(connection.recv())
    try:
        train_here([settings], min(deadline, deadline_after(settings.minutes, started)), connection.send)
    except (UserError, OSError, MemoryError) as error:
        connection.send({"error": one_line(error)})
        sys.exit(1)
    except Exception as error:  # Such as a mistake in a user's loss, whose traceback is of use too.
        connection.send({"error": f"{type(error).__name__}: {one_line(error)[:300]}"})
        raise
