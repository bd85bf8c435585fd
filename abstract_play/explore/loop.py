"""Explores, and now and then stops for a lesson. Steps decide when, so that a resumed run does the same."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from abstract_play.explore.explorer import Explorer
from abstract_play.explore.teacher import Teacher
from abstract_play.runs.progress import Report
from abstract_play.skills.run import Run

_STEPS_AN_EXAMPLE, _LEAST_STEPS = 30, 2000  # Of exploring, between lessons, which then take a tenth of the time.
_SECONDS_A_LESSON, _SECONDS_AN_EXAMPLE = 6.0, 0.03  # The second is raised if a lesson shows that it must be.


class ExploreLoop:
    def __init__(self, run: Run, saved: dict[str, Any] | None) -> None:
        self._run, self._config = run, run.config
        self._explorer: Explorer = run.actor
        self._teacher = Teacher(run.actor, saved)
        self._explored_at_lesson: int = saved["explored_at_lesson"] if saved else 0
        self._seconds_an_example = _SECONDS_AN_EXAMPLE

    def train(self, should_stop: Callable[[], bool], report: Report, deadline: float) -> None:
        """Runs to the budget of steps or the deadline, with a last lesson before either, and saves."""
        config, run, explorer, last_save = self._config, self._run, self._explorer, time.monotonic()
        assert config.steps is not None
        half_time = (last_save + deadline) / 2
        while not should_stop():
            due, moves = self._teacher.examples_due(), explorer.best.moves if explorer.best else 0
            # A lesson replays its route once more than it rehearses it.
            steps_left = config.steps - explorer.env_steps - (due + moves if due else 0)
            seconds = _SECONDS_A_LESSON + (due or moves) * self._seconds_an_example
            is_late = time.monotonic() > max(deadline - seconds, half_time)
            explored = explorer.steps["exploring"] - self._explored_at_lesson
            if due is not None and (steps_left <= 0 or is_late or explored >= _LEAST_STEPS + _STEPS_AN_EXAMPLE * due):
                self._teach(should_stop, due)
            if is_late or explorer.env_steps >= config.steps:
                break
            for episode in explorer.step(max(steps_left, 0)):
                run.folder.append("episodes.jsonl", episode)
            if explorer.rounds % config.log_every == 0:
                run.log(even_without_updates=True)
            if time.monotonic() - last_save > 60 * config.checkpoint_minutes:
                self._save()
                last_save = time.monotonic()
            report(explorer.env_steps, explorer.score_max)
        self._save()
        run.folder.write("map.json", explorer.atlas.as_json())
        run.conclude(jax.devices()[0].device_kind, None, move_limit=self._teacher.move_limit, restore=config.restore)

    def _teach(self, should_stop: Callable[[], bool], examples: int) -> None:
        started = time.monotonic()
        self._teacher.teach(should_stop, self._run.note_updates)
        self._run.log(self._teacher.score, even_without_updates=True)
        self._explored_at_lesson = self._explorer.steps["exploring"]
        seconds = time.monotonic() - started - _SECONDS_A_LESSON
        self._seconds_an_example = max(self._seconds_an_example, 1.5 * seconds / max(examples, 100))

    def _save(self) -> None:
        saved = self._teacher.state_dict()
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(saved["state"])):
            raise self._run.diverged("a weight")
        self._run.save(saved | {"explored_at_lesson": self._explored_at_lesson})
