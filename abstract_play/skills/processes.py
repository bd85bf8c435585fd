"""Trains runs in processes of their own. For seeds on a CPU, that beats `vmap`, which would undo the packing."""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from abstract_play.children import Child, usable_cores
from abstract_play.errors import UserError, one_line
from abstract_play.games.catalogue import find_story
from abstract_play.runs.progress import Report
from abstract_play.runs.stopping import deadline_after, deferred_signals
from abstract_play.skills.config import Config
from abstract_play.skills.train import train_together

# Several processes share the cores, or an accelerator's memory.
_SHARING = {"PJRT_NPROC": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_MOST_A_CORE = 3  # Sharing cores keeps all of them busy to the end. The limit bounds memory.


def train_in_processes(
    configs: Sequence[Config], deadline: float, signalled: Callable[[], bool], report: Report
) -> None:
    cores = usable_cores()
    waves = math.ceil(len(configs) / (_MOST_A_CORE * cores))
    children: list[TrainingProcess] = []
    for wave in range(waves):
        members = configs[wave::waves]
        wave_deadline = time.monotonic() + (deadline - time.monotonic()) / (waves - wave)
        workers = min(members[0].num_envs, max(0, cores // len(members) - 1))
        waiting = [config if config.workers is not None else replace(config, workers=workers) for config in members]
        try:
            while waiting or any(child.is_running for child in children):
                if signalled() or time.monotonic() > wave_deadline:
                    break
                # Seeds beyond one a core wait until the first have compiled, and then find the programs in the cache.
                while waiting and (len(children) < cores or any(child.has_compiled for child in children)):
                    minutes = max(wave_deadline - time.monotonic(), 1) / 60 if deadline < math.inf else None
                    children.append(TrainingProcess(replace(waiting.pop(0), minutes=minutes), JAX_PLATFORMS="cpu"))
                time.sleep(0.1)
                scores = [child.latest["score"] for child in children if child.latest["score"] is not None]
                steps = sum(child.latest["steps"] for child in children) // len(configs)
                report(steps, sum(scores) / len(scores) if scores else None)
        finally:
            stop(children)
        if signalled():
            break
    for child in children:
        if child.failure:
            raise UserError(f"Seed {child.config.seed} failed: {child.failure}")


def stop(children: Sequence["TrainingProcess"]) -> None:
    """Returns once they have all saved."""
    for child in children:
        child.post(None)
    for child in children:
        child.reader.join()


class TrainingProcess(Child):
    """It reports its progress, and any message after the settings makes it save and stop."""

    def __init__(self, config: Config, **environment: str) -> None:
        sharing = {name: os.environ.get(name, value) for name, value in _SHARING.items()}
        super().__init__(serve, **sharing, **environment, PYTHONPATH=os.pathsep.join(sys.path))
        self.config = config
        self.latest: dict[str, Any] = {"steps": 0, "score": None}
        self.post(cloudpickle.dumps(config))  # It can send a loss that a script or a notebook defines.
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    @property
    def has_compiled(self) -> bool:
        first_update = self.config.batch_size + self.config.num_envs * self.config.updates_per_dispatch
        return self.latest["steps"] >= first_update or not self.is_running

    @property
    def is_running(self) -> bool:
        return self.reader.is_alive()

    @property
    def failure(self) -> str | None:
        status = self.process.returncode
        ending = f"was killed by signal {-status}" if (status or 0) < 0 else f"ended with status {status}"
        return self.latest.get("error", f"its process {ending}") if status else None

    def _read(self) -> None:
        while message := self.reply(None):
            self.latest |= message
        self.process.wait()


def serve(connection: Connection) -> None:
    started = time.monotonic()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Slurm ends a job this way, and the run then saves.
    os.dup2(2, 1)  # What a user's loss prints should be seen.
    config = cloudpickle.loads(connection.recv())
    try:
        with deferred_signals() as signalled:
            train_together(
                [config],
                find_story(config.game),
                started,
                deadline_after(config.minutes, started),
                lambda: signalled() or connection.poll(),
                lambda steps, score: connection.send({"steps": steps, "score": score}),
            )
    except (UserError, OSError, MemoryError) as error:
        connection.send({"error": one_line(error)})
        sys.exit(1)
    except Exception as error:  # Such as a mistake in a user's loss, whose traceback is of use too.
        connection.send({"error": f"{type(error).__name__}: {one_line(error)[:300]}"})
        raise
