"""Explores, and now and then stops for a lesson. Steps decide when, so that a resumed run does the same."""

import time
from collections.abc import Callable
from typing import Any

import jax

from abstract_play.explore.explorer import Explorer
from abstract_play.explore.teacher import Teacher
from abstract_play.runs.allocator import release_freed_memory
from abstract_play.runs.progress import Report
from abstract_play.skills.engines import kernel_for
from abstract_play.skills.run import Run

_STEPS_AN_EXAMPLE, _LEAST_STEPS = 30, 2000  # Of exploring, between lessons, which then take a tenth of the time.
_MOST_DOUBLINGS = 3
_SECONDS_TO_COMPILE, _SECONDS_A_LESSON, _SECONDS_AN_EXAMPLE = 10.0, 5.0, 0.04


class LessonClock:
    """Guesses how long before a deadline the last lesson must begin."""

    def __init__(self, num_envs: int) -> None:
        self._num_envs, self._to_compile, self._an_example = num_envs, _SECONDS_TO_COMPILE, _SECONDS_AN_EXAMPLE
        self._a_round = 0.0

    def note_round(self, seconds: float) -> None:
        self._a_round += (seconds - self._a_round) / 16

    def note_lesson(self, seconds: float, examples: int) -> None:
        beyond = seconds - self._to_compile - _SECONDS_A_LESSON
        self._to_compile, self._an_example = 0, max(self._an_example, 1.5 * beyond / max(examples, 100))

    def seconds(self, examples: int) -> float:
        # Each example is played twice, in the rehearsal and in the greedy episode. One more round may come first.
        playing = self._a_round * (2 * examples / self._num_envs + 2)
        return self._to_compile + _SECONDS_A_LESSON + examples * self._an_example + playing


class ExploreLoop:
    def __init__(self, run: Run, saved: dict[str, Any] | None) -> None:
        self._run, self._config, self._clock = run, run.config, LessonClock(run.config.num_envs)
        self._take_up(saved)

    def train(self, should_stop: Callable[[], bool], report: Report, deadline: float) -> None:
        """Runs to the budget of steps or the deadline, with a last lesson before either, and saves."""
        config, run, explorer = self._config, self._run, self._explorer
        assert config.steps is not None
        half_time = (time.monotonic() + deadline) / 2
        while not should_stop():
            due, moves = self._teacher.examples_due(), explorer.best.moves if explorer.best else 0
            # A lesson replays its route once more than it rehearses it.
            steps_left = config.steps - explorer.env_steps - (due + moves if due else 0)
            is_late = time.monotonic() > max(deadline - self._clock.seconds(due or moves), half_time)
            explored = explorer.steps["exploring"] - self._explored_at_lesson
            # A lesson that fails is long, and is given again. Each failure doubles the wait.
            wait = (_LEAST_STEPS + _STEPS_AN_EXAMPLE * (due or 0)) << min(self._teacher.failures, _MOST_DOUBLINGS)
            is_wanted = steps_left <= 0 or explored >= wait
            if due is not None and (is_wanted or is_late) and not self._teach(should_stop, due, deadline):
                break
            if is_late or explorer.env_steps >= config.steps:
                break
            self._round(max(steps_left, 0))
            if run.is_due_to_save:
                self._save()
            report(explorer.env_steps, explorer.scores.best)
        self._save()
        more = {"kernel": kernel_for(config), "move_limit": self._teacher.move_limit, "restore": config.restore}
        run.conclude(jax.devices()[0].device_kind, None, **more)

    def _take_up(self, saved: dict[str, Any] | None) -> None:
        self._explorer: Explorer = self._run.actor
        self._teacher = Teacher(self._explorer, saved)
        self._explored_at_lesson: int = saved["explored_at_lesson"] if saved else 0

    def _round(self, steps_left: int) -> None:
        started = time.monotonic()
        self._run.note_episodes(self._explorer.step(steps_left))
        if self._explorer.rounds % self._config.log_every == 0:
            self._run.log(even_without_updates=True)
        self._clock.note_round(time.monotonic() - started)

    def _teach(self, should_stop: Callable[[], bool], examples: int, deadline: float) -> bool:
        """False if a signal cut the lesson short. It is then undone, so that a resumed run gives it whole."""
        run, started = self._run, time.monotonic()
        before, learner_before = run.state_dict(), self._learner_state()
        self._teacher.teach(should_stop, run.note_updates)
        if should_stop() and time.monotonic() < deadline:
            run.actor = Explorer(self._config, self._explorer.pool)
            run.load_state_dict(before)
            self._take_up(learner_before)
            return False
        run.log(self._teacher.score if run.updates else None, even_without_updates=True)  # Else there is no policy.
        release_freed_memory()
        self._explored_at_lesson = self._explorer.steps["exploring"]
        self._clock.note_lesson(time.monotonic() - started, examples)
        return True

    def _learner_state(self) -> dict[str, Any]:
        return self._teacher.state_dict() | {"explored_at_lesson": self._explored_at_lesson}

    def _save(self) -> None:
        self._run.save(learner=self._learner_state())
        self._run.folder.write("map.json", self._explorer.atlas.as_json())
