"""The one training loop. It owns the folders, locks, signals, checkpoints and progress of the runs in a process."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from abstract_play.runs import trackers
from abstract_play.runs.allocator import reuse_freed_memory
from abstract_play.runs.checkpoints import Checkpoints
from abstract_play.runs.progress import progress
from abstract_play.runs.resuming import has_checkpoint, load_run
from abstract_play.runs.run import Run
from abstract_play.runs.settings import Settings
from abstract_play.runs.stopping import deferred_signals
from abstract_play.support.errors import one_line

Watcher = Callable[[dict[str, Any]], None]  # Gets `Run.counters` after each step.


def train_here(planned: Sequence[Settings], deadline: float, watch: Watcher | None = None, wait: bool = False) -> None:
    """Trains planned runs in this process, after their prerequisites: in lockstep if they can, and otherwise in turn.

    A run that another process is training is refused, or with `wait` is waited for.
    """
    unfinished = [settings for settings in planned if settings.steps_left()]
    needs = [() if has_checkpoint(settings.folder) else settings.prerequisites() for settings in unfinished]
    if first := {settings.out: settings for needed in needs for settings in needed}:
        train_here(list(first.values()), deadline, wait=True)
    ready = [run for run, needed in zip(unfinished, needs, strict=True) if not any(map(Settings.steps_left, needed))]
    together = len(ready) > 1 and all(settings.lockstep() for settings in ready)
    for batch in [ready] if together else [[settings] for settings in ready]:
        if time.monotonic() > deadline:
            return
        with ExitStack() as signals, ExitStack() as cleanup:
            cleanup.enter_context(reuse_freed_memory())
            sessions = [_Session(settings, Run(settings.folder, deadline, len(batch)), cleanup) for settings in batch]
            from abstract_play.runs.compile_cache import compile_cache  # JAX loads only now, while the workers start.

            cleanup.enter_context(compile_cache(batch[0].compile_cache))
            for session in sessions:
                if not has_checkpoint(session.run.folder):
                    session.agent.init()
            # Seeds that stand at other steps, as after a crash between their checkpoints, go in turn.
            cohorts = defaultdict(list)
            for session in sessions:
                session.open(wait)
                key = together and session.settings.lockstep()
                cohorts[key, session.settings.steps, session.run.env_steps].append(session)
            signalled = signals.enter_context(deferred_signals())
            for cohort in cohorts.values():
                _train_cohort(cohort, signalled, watch)


def _train_cohort(cohort: list["_Session"], signalled: Callable[[], bool], watch: Watcher | None) -> None:
    settings, run, agent = cohort[0].settings, cohort[0].run, cohort[0].agent
    assert settings.steps is not None
    title = f"{settings.problem().name} {next(iter(settings.variant().values()))}"
    title += f" and {len(cohort) - 1} more" * (len(cohort) > 1)
    run.signalled, saved_at = signalled, time.monotonic()
    with progress(title, settings.steps, run.deadline, settings.progress) as report:
        agent.lead([session.agent for session in cohort])
        while run.env_steps < settings.steps and not run.should_stop():
            agent.step()
            if time.monotonic() - saved_at > 60 * settings.checkpoint_minutes:
                saved_at = time.monotonic()
                for session in cohort:
                    session.save()
            report(run.env_steps, [session.run.counters() for session in cohort])
            if watch:
                watch(run.counters())
        for session in cohort:
            session.save()
        for session in cohort:
            session.conclude()


class _Session:
    """An agent and its run, from opening the folder to writing the summary."""

    def __init__(self, settings: Settings, run: Run, cleanup: ExitStack) -> None:
        self.settings, self.run, self.agent = settings, run, cleanup.enter_context(closing(settings.agent(run)))
        self._cleanup, self._checkpoints, self._saved_steps = cleanup, Checkpoints(run.folder.path), 0

    def open(self, wait: bool) -> None:
        settings, run, folder = self.settings, self.run, self.run.folder
        self._cleanup.enter_context(folder.locked(wait))
        self._cleanup.callback(self._checkpoints.wait)
        settings.check_folder()  # Another process may have come and gone since the plan was made.
        if saved := load_run(folder):
            run.load_state_dict(saved["run"])
            self.agent.load_state_dict(saved["agent"])
            self._saved_steps = run.env_steps
            self._checkpoints.set_aside_after(run.env_steps)
        settings.describe(folder)
        self._description = folder.description()
        folder.note_failure(None)
        self._cleanup.push(self._note_failure)
        folder.rewind_logs(saved["log_sizes"] if saved else {})
        if settings.tensorboard:
            run.trackers.append(self._cleanup.enter_context(trackers.tensorboard(folder.path, run.env_steps)))
        if settings.wandb:
            tracker = trackers.weights_and_biases(folder.path, settings.wandb, self._description["settings"])
            run.trackers.append(self._cleanup.enter_context(tracker))

    def save(self) -> None:
        run, state = self.run, self.agent.state_dict()
        if run.env_steps == self._saved_steps:
            return
        if not _is_finite(state.get("learner")):
            raise run.diverged("a weight")
        self._saved_steps, settings = run.env_steps, self._description["settings"]
        fixed = {name: value for name, value in settings.items() if name not in self.settings.PER_CALL}
        parts = {"agent": state, "run": run.state_dict(), "log_sizes": run.folder.log_sizes(), "settings": fixed}
        self._checkpoints.save(run.env_steps, parts)

    def conclude(self) -> None:
        run, figures = self.run, self.agent.summary()
        self._checkpoints.wait()  # A summary says that the run is safe.
        summary = {"game": self._description["game"], "seed": self.settings.seed, "steps": self.settings.steps}
        summary |= run.counters() | {"seconds_to_first_update": run.seconds_to_first_update}
        summary["steps_per_second"] = round(run.env_steps / max(summary["seconds"], 0.01), 1)
        run.folder.write("summary.json", summary | figures)

    def _note_failure(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            self.run.folder.note_failure(one_line(error) or type(error).__name__)


def _is_finite(tree: Any) -> bool:
    if isinstance(tree, dict):
        return all(map(_is_finite, tree.values()))
    return not hasattr(tree, "dtype") or bool(np.isfinite(tree).all())
