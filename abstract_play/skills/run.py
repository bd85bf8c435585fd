"""One seed's run: its games, its folder, and everything that is written there."""

import time
from contextlib import ExitStack
from typing import Any

import numpy as np

from abstract_play.errors import UserError
from abstract_play.games.catalogue import StoryFile
from abstract_play.runs import trackers
from abstract_play.runs.checkpoints import Checkpoints
from abstract_play.skills.actor import epsilon
from abstract_play.skills.config import Config
from abstract_play.skills.plan import AGENT, fit_to_folder, folder_of


class Run:
    def __init__(self, config: Config, story: StoryFile, actor: Any, started: float, cleanup: ExitStack) -> None:
        """`actor` is an `Actor`, or an `Explorer`."""
        self.story, self.folder, self._cleanup, self._started = story, folder_of(config), cleanup, started
        self.config, self.actor = config, actor
        self.checkpoints = Checkpoints(self.folder.path)
        self.updates = self._saved_steps = 0
        self.score_greedy: int | None = None
        self.seconds_to_first_update: float | None = None
        self._earlier_seconds = 0.0
        self._unlogged: list[dict[str, float]] = []  # Each update's metrics since the last line.
        self._trackers: list[trackers.Tracker] = []

    @property
    def seconds(self) -> float:
        """Wall time over every call that has worked on this run."""
        return self._earlier_seconds + time.monotonic() - self._started

    def begin(self) -> dict[str, Any] | None:
        """Starts or resumes. Returns the learner's part of the checkpoint, if there was one."""
        self.actor.reset()  # Before anything is written, so that a game that cannot start leaves no folder.
        self._cleanup.enter_context(self.folder.locked())
        self._cleanup.callback(self.checkpoints.wait)
        fit_to_folder(self.config, self.story)  # Another process may have come and gone since the plan was made.
        saved = self.checkpoints.load()
        if saved:
            self.actor.load_state_dict(saved["actor"])
            self.updates, self._unlogged, self.score_greedy = saved["updates"], saved["unlogged"], saved["score_greedy"]
            self._earlier_seconds, self._saved_steps = saved["seconds"], self.actor.env_steps
        settings = self.config.to_json() | {"game": self.story.name, "out": None}
        self.folder.describe(AGENT, self.story, settings)
        self.folder.rewind_logs(saved["log_sizes"] if saved else {})
        if self.config.tensorboard:
            self._trackers.append(
                self._cleanup.enter_context(trackers.tensorboard(self.folder.path, self._saved_steps))
            )
        if self.config.wandb:
            tracker = trackers.weights_and_biases(self.folder.path, self.config.wandb, settings)
            self._trackers.append(self._cleanup.enter_context(tracker))
        return saved["learner"] if saved else None

    def finish_step(self) -> None:
        for episode in self.actor.finish_step():
            self.folder.append("episodes.jsonl", episode)

    def note_updates(self, names: list[str], metrics: np.ndarray) -> None:
        """Takes the metrics [K, M] of updates that have finished."""
        if self.seconds_to_first_update is None:
            self.seconds_to_first_update = round(time.monotonic() - self._started, 2)
        for figures in metrics:
            self.updates += 1
            self._unlogged.append(dict(zip(names, figures.tolist(), strict=True)))
            if not np.isfinite(figures).all():
                raise self.diverged(names[np.flatnonzero(~np.isfinite(figures))[0]])

    def diverged(self, what: str) -> UserError:
        return UserError(
            f"Training diverged: {what} is not finite at update {self.updates}. No checkpoint in {self.folder.path} "
            "was replaced. Try a lower --learning-rate."
        )

    def log(self, score_greedy: int | None = None, *, even_without_updates: bool = False) -> None:
        """Writes a line with the mean metrics of the updates since the last line."""
        if not (self._unlogged or even_without_updates):
            return
        record = {"env_steps": self.actor.env_steps, "updates": self.updates, "seconds": round(self.seconds, 2)}
        names = self._unlogged[0] if self._unlogged else ()
        record |= {name: float(np.mean([own[name] for own in self._unlogged])) for name in names}
        record |= self.actor.statistics()
        if self.config.acting == "epsilon":
            record["epsilon"] = epsilon(self.config, self.actor.env_steps)
        if score_greedy is not None:
            record["score_greedy"] = self.score_greedy = score_greedy
        self.folder.append("metrics.jsonl", record)
        for track in self._trackers:
            track(self.actor.env_steps, {name: value for name, value in record.items() if value is not None})
        self._unlogged = []

    def save(self, learner: dict[str, Any]) -> None:
        if self.actor.env_steps == self._saved_steps:
            return
        self._saved_steps = self.actor.env_steps
        progress = {"updates": self.updates, "unlogged": list(self._unlogged), "score_greedy": self.score_greedy}
        written = {"seconds": self.seconds, "log_sizes": self.folder.log_sizes()}
        self.checkpoints.save(
            self._saved_steps, {"learner": learner, "actor": self.actor.state_dict()} | progress | written
        )

    def conclude(self, device: str, score_greedy: int | None, **more: Any) -> None:
        """Writes the last line and the summary. The line follows the checkpoint, so a resumed run replaces it."""
        self.log(score_greedy)
        self.checkpoints.wait()
        config, seconds = self.config, self.seconds
        summary = {
            "game": self.story.name,
            "preset": config.preset,
            "seed": config.seed,
            "env_steps": self.actor.env_steps,
            "updates": self.updates,
            "seconds": round(seconds, 2),
            "steps_per_second": round(self.actor.env_steps / seconds, 1),
            "seconds_to_first_update": self.seconds_to_first_update,
            "score_greedy": self.score_greedy if score_greedy is None else score_greedy,
            **self.actor.statistics(),
            **{name: getattr(config, name) for name in ("steps", "actions", "max_moves", "game_seed")},
            **more,
            "device": device,
        }
        self.folder.write("summary.json", summary)
