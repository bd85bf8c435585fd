"""`train`: from any agent's settings to finished run folders."""

import math
import time
from collections.abc import Sequence
from typing import Any

from abstract_play.runs.devices import Devices
from abstract_play.runs.progress import progress
from abstract_play.runs.runner import train_here
from abstract_play.runs.scheduler import train_in_processes
from abstract_play.runs.settings import Settings
from abstract_play.runs.stopping import deadline_after, deferred_signals
from abstract_play.support.errors import UserError
from abstract_play.support.workers import usable_cores

_MOST_A_CORE = 3  # Sharing cores keeps all of them busy to the end. The limit bounds memory.


def train(config: Settings) -> dict[str, Any]:
    """Trains, or resumes the run in `config.out`, and returns its summary. With several seeds: `{"runs": summaries}`.

    Ctrl-C and SIGTERM save a checkpoint first, and then have their usual effect.
    """
    deadline, planned = deadline_after(config.minutes, time.monotonic()), config.plan()
    unfinished = [settings for settings in planned if settings.steps_left()]
    if len(unfinished) > 1 and unfinished[0].lockstep() is None:
        jobs = math.ceil(len(unfinished) / math.ceil(len(unfinished) / (_MOST_A_CORE * usable_cores())))
        title, steps = f"{len(unfinished)} seeds", sum(settings.steps or 0 for settings in unfinished)
        with deferred_signals() as signalled, progress(title, steps, deadline, config.progress) as report:
            alone = [[settings] for settings in unfinished]
            ended = list(train_in_processes(alone, jobs, signalled, report, Devices(), deadline, JAX_PLATFORMS="cpu"))
        for settings, failure in ended:
            if failure:
                raise UserError(f"Seed {settings.seed} failed: {failure}")
    else:
        train_here(unfinished, deadline)
    return _summary(planned[0]) if config.seeds == 1 else {"runs": list(map(_summary, planned))}


def train_together(configs: Sequence[Settings]) -> list[dict[str, Any]]:
    """Trains several runs in this process: on a CPU in turn, and on an accelerator as one program.

    Returns a summary for each seed of each. The first gives `minutes`.
    """
    deadline = deadline_after(configs[0].minutes, time.monotonic())
    planned = [settings for config in configs for settings in config.plan()]
    if len({settings.folder.path.resolve() for settings in planned}) < len(planned):
        raise UserError("Two of these runs have the same folder. Give each its own `out`.")
    train_here(planned, deadline)
    return list(map(_summary, planned))


def _summary(settings: Settings) -> dict[str, Any]:
    return (settings.folder.summary() or {}) | {"out": str(settings.folder.path)}
