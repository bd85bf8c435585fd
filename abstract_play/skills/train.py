"""`train`: from a configuration to finished run folders."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from abstract_play.children import usable_cores
from abstract_play.errors import UserError
from abstract_play.games.catalogue import StoryFile, find_story
from abstract_play.games.pool import GamePool
from abstract_play.runs import trackers
from abstract_play.runs.allocator import reuse_freed_memory
from abstract_play.runs.progress import Report, progress
from abstract_play.runs.stopping import deadline_after, deferred_signals
from abstract_play.skills.actor import Actor
from abstract_play.skills.config import Config
from abstract_play.skills.plan import folder_of, plan_runs, steps_left
from abstract_play.skills.run import Run


def train(config: Config) -> dict[str, Any]:
    """Trains, or resumes the run in `config.out`, and returns its summary. With several seeds: `{"runs": summaries}`.

    Ctrl-C and SIGTERM save a checkpoint first, and then have their usual effect.
    """
    started = time.monotonic()
    for extra in ("tensorboard", "wandb"):
        if getattr(config, extra):
            trackers.require(extra)
    story = find_story(config.game)
    planned = plan_runs(config, story)
    deadline = deadline_after(config.minutes, started)

    if unfinished := [own for own in planned if steps_left(own)]:
        title, steps = f"{story.name} {config.preset}", max(own.steps or 0 for own in unfinished)
        with deferred_signals() as signalled, progress(title, steps, deadline, config.progress) as report:
            if len(unfinished) > 1 and (config.explores or _packs(config)):
                from abstract_play.skills.processes import train_in_processes

                train_in_processes(unfinished, deadline, signalled, report)
            else:
                train_together(unfinished, story, started, deadline, signalled, report)
    summaries = [(folder.summary() or {}) | {"out": str(folder.path)} for folder in map(folder_of, planned)]
    return summaries[0] if config.seeds == 1 else {"runs": summaries}


def train_together(
    configs: Sequence[Config],
    story: StoryFile,
    started: float,
    deadline: float,
    interrupted: Callable[[], bool],
    report: Report,
) -> None:
    """Trains these seeds in this process."""

    def should_stop() -> bool:
        return interrupted() or time.monotonic() > deadline

    with ExitStack() as cleanup:
        if len(configs) > 1 and configs[0].workers is None:
            workers = min(configs[0].num_envs, max(1, (usable_cores() - 1) // len(configs)))
            configs = [replace(config, workers=workers) for config in configs]
        runs = [Run(config, story, _start_actor(config, story, cleanup), started, cleanup) for config in configs]

        # JAX is imported only now, while the games' workers start.
        from abstract_play.runs.compile_cache import compile_cache
        from abstract_play.skills import learner
        from abstract_play.skills.loop import Loop

        cleanup.enter_context(compile_cache(configs[0].compile_cache))
        cleanup.enter_context(reuse_freed_memory())
        # These refusals come before a folder is written.
        packs = _packs(configs[0])  # It refuses a packed kernel that was asked for and fails its checks.
        is_new = not all(run.folder.describes_a_run() for run in runs)
        if packs and configs[0].dtype != "float32" and is_new:
            raise UserError("dtype has no effect with a CPU's packed kernel. Leave it out, or add --kernel padded.")
        if configs[0].extra_losses:
            learner.initial_state(configs[0], 0, learner.vocabulary_capacity(configs[0], 0))
        saved = {run: run.begin() for run in runs}
        if configs[0].explores:
            from abstract_play.explore.loop import ExploreLoop

            return ExploreLoop(runs[0], saved[runs[0]]).train(should_stop, report, deadline)
        # Seeds advance in lockstep. Any that stand at other steps, as after a crash between checkpoints, go in turn.
        cohorts: dict[tuple, list[Run]] = {}
        for run in runs:
            cohorts.setdefault((run.env_steps, run.config.steps), []).append(run)
        for cohort in cohorts.values():
            Loop(cohort, [saved[run] for run in cohort]).train(should_stop, report)


def _start_actor(config: Config, story: StoryFile, cleanup: ExitStack) -> Any:
    """Starts the games' workers, which get ready while JAX loads."""
    assert config.actions is not None
    settings = story.path, config.num_envs, config.actions, config.max_moves, config.game_seed
    if not config.explores:
        return Actor(config, cleanup.enter_context(GamePool(*settings, config.workers)))
    from abstract_play.explore.explorer import Explorer
    from abstract_play.explore.scouts import Scouts

    # Its own process is idle while the games step.
    workers = config.workers if config.workers is not None else usable_cores() * (usable_cores() > 1)
    return Explorer(config, cleanup.enter_context(Scouts(*settings, workers)))


def _packs(config: Config) -> bool:
    from abstract_play.skills.engines import kernel_for

    return kernel_for(config) == "packed"
