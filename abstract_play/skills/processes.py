"""Trains runs in processes of their own. For seeds on a CPU, that beats `vmap`, which would undo the packing.

The parent writes a child's settings to its standard input, and closes that to make it save and stop. So a child also
stops if its parent is killed. The child writes its progress as JSON lines.
"""

import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from abstract_play.errors import UserError
from abstract_play.games.catalogue import find_story
from abstract_play.games.pool import usable_cores
from abstract_play.runs.progress import Report
from abstract_play.runs.stopping import deferred_signals
from abstract_play.skills.config import Config
from abstract_play.skills.train import deadline_of, train_together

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
        child.process.stdin.close()
    for child in children:
        child.reader.join()


class TrainingProcess:
    def __init__(self, config: Config, **environment: str) -> None:
        self.config = config
        self.latest: dict[str, Any] = {"steps": 0, "score": None}
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=_SHARING | os.environ | environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C reaches the parent alone, which then asks.
        )
        print(json.dumps(config.to_json()), file=self.process.stdin, flush=True)
        self.reader = threading.Thread(target=self._read)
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
        return self.latest.get("error", f"its process ended with status {status}") if status else None

    def _read(self) -> None:
        with self.process.stdout as lines:
            for line in lines:
                self.latest |= json.loads(line)
        self.process.wait()
        self.process.stdin.close()


def _serve() -> None:
    started, config = time.monotonic(), Config.from_json(json.loads(sys.stdin.readline()))
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # Slurm's notice is for the parent.
    parent = os.dup(1)
    os.dup2(2, 1)  # What libraries print must not mix with the reports.
    listener = threading.Thread(target=os.read, args=(0, 1), daemon=True)
    listener.start()

    def tell(**message: Any) -> None:
        with suppress(BrokenPipeError):  # The parent has gone, and the run must still be saved.
            os.write(parent, json.dumps(message).encode() + b"\n")

    try:
        with deferred_signals() as signalled:
            train_together(
                [config],
                find_story(config.game),
                started,
                deadline_of(config, started),
                lambda: signalled() or not listener.is_alive(),
                lambda steps, score: tell(steps=steps, score=score),
            )
    except (UserError, OSError) as error:
        tell(error=str(error))
        sys.exit(1)


if __name__ == "__main__":
    _serve()
