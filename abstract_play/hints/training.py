"""`train`: from configurations to finished run folders, by way of R, H and SSI where they are missing."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import jax

from abstract_play.errors import UserError
from abstract_play.hints import methods
from abstract_play.hints.config import Config, Training
from abstract_play.hints.console import require_extra
from abstract_play.hints.loop import train_runs
from abstract_play.hints.plan import Plan, plan_task, ssi_settings
from abstract_play.hints.run import Outfit, Run
from abstract_play.runs.allocator import reuse_freed_memory
from abstract_play.runs.compile_cache import compile_cache
from abstract_play.runs.progress import progress
from abstract_play.runs.run import check_checkpoints_kept
from abstract_play.runs.stopping import deadline_after, deferred_signals


def train(config: Config) -> dict[str, Any]:
    """Trains, or resumes the run in `config.out`, and returns its summary.

    Ctrl-C and SIGTERM save a checkpoint first, and then have their usual effect.
    """
    return train_together([config])[0]


def train_together(configs: Sequence[Config]) -> list[dict[str, Any]]:
    """Trains several runs: on a CPU in turn, and on an accelerator in one program. The first gives `minutes`."""
    deadline = deadline_after(configs[0].minutes, time.monotonic())
    plans = [plan_task(config) for config in configs]
    if len({plan.folder.path.resolve() for plan in plans}) < len(plans):
        raise UserError("Two of these runs have the same folder. Give each its own `out`.")
    with prepared_process(configs[0].compile_cache):
        initial: dict[int, Plan] = {}
        for index, (config, plan) in enumerate(zip(configs, plans, strict=True)):
            if not (plan.has_begun() or plan.is_finished()):
                check_checkpoints_kept(plan.folder)  # Before minutes go to R, H and SSI.
                methods.check_hint(config, plan.task)
                if config.method == "ssi":
                    initial[index] = methods.plan_ssi(ssi_settings(config))
        _train(list({plan.folder.path: plan for plan in initial.values()}.values()), deadline)
        ready = [plan for index, plan in enumerate(plans) if index not in initial or initial[index].is_finished()]
        _train(ready, deadline)
    return [plan.summary() for plan in plans]


def initialise(config: Training) -> dict[str, Any]:
    """Runs or resumes SSI alone, in the user's cache, and returns its summary."""
    deadline = deadline_after(config.minutes, time.monotonic())
    with prepared_process(config.compile_cache):
        plan = methods.plan_ssi(config)
        _train([plan], deadline)
    return plan.summary()


@contextmanager
def prepared_process(cache: bool = True) -> Iterator[None]:
    require_extra()
    with compile_cache(cache), reuse_freed_memory():
        yield


def _train(plans: Sequence[Plan], deadline: float) -> None:
    unfinished = [plan for plan in plans if not plan.is_finished()]
    for batch in [[plan] for plan in unfinished] if jax.default_backend() == "cpu" else [unfinished]:
        if time.monotonic() > deadline:
            return
        with ExitStack() as cleanup:
            cohorts: dict[tuple, list[Run]] = {}
            for run in [Run(plan, _outfit(plan), cleanup) for plan in batch]:
                alike = run.config.ppo, run.config.max_moves, run.plan.steps, run.env_steps
                cohorts.setdefault(alike, []).append(run)
            for runs in cohorts.values():
                _train_cohort(runs, deadline)


def _train_cohort(runs: list[Run], deadline: float) -> None:
    config, plan = runs[0].config, runs[0].plan
    title = f"{plan.task.name} {config.method}" if isinstance(config, Config) else "SSI"
    title += f" and {len(runs) - 1} more" if len(runs) > 1 else ""
    with deferred_signals() as signalled, progress(title, plan.steps, deadline, config.progress) as report:
        train_runs(runs, lambda: signalled() or time.monotonic() > deadline, report)


def _outfit(plan: Plan) -> Callable[[], Outfit]:
    if isinstance(plan.config, Config):
        return partial(methods.task_outfit, plan.config, plan.task)
    return partial(methods.ssi_outfit, plan.config)
