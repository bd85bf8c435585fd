"""One seed's run: its actor, and what it adds to the folder."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from abstract_play.games.catalogue import StoryFile
from abstract_play.runs import trackers
from abstract_play.runs.run import BaseRun
from abstract_play.skills.actor import epsilon
from abstract_play.skills.config import PER_CALL, Config
from abstract_play.skills.plan import AGENT, fit_to_folder, folder_of


class Run(BaseRun):
    def __init__(self, config: Config, story: StoryFile, actor: Any, started: float, cleanup: ExitStack) -> None:
        """`actor` is an `Actor`, or an `Explorer`."""
        super().__init__(folder_of(config), config.checkpoint_minutes, started, cleanup)
        self.config, self.story, self.actor = config, story, actor
        self.score_greedy: int | None = None
        self._seconds_to_first_update: float | None = None
        self._settings = config.to_json() | {"game": story.name, "out": None}  # A folder may move.
        self._trackers: list[trackers.Tracker] = []

    @property
    def env_steps(self) -> int:
        return self.actor.env_steps

    def statistics(self) -> dict[str, Any]:
        return self.actor.statistics()

    def begin(self) -> dict[str, Any] | None:
        """Starts or resumes. Returns the learner's part of the checkpoint, if there was one."""
        self.actor.reset()  # Before anything is written, so that a game that cannot start leaves no folder.
        saved, path, enter = self._open(PER_CALL), self.folder.path, self._cleanup.enter_context
        if self.config.tensorboard:
            self._trackers.append(enter(trackers.tensorboard(path, self.env_steps)))
        if self.config.wandb:
            self._trackers.append(enter(trackers.weights_and_biases(path, self.config.wandb, self._settings)))
        return saved["learner"] if saved else None

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"actor": self.actor.state_dict(), "score_greedy": self.score_greedy}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.actor.load_state_dict(state["actor"])
        self.score_greedy = state["score_greedy"]

    def note_episodes(self, episodes: Sequence[dict[str, Any]]) -> None:
        for episode in episodes:
            self.folder.append("episodes.jsonl", episode)

    def note_updates(self, names: Sequence[str], metrics: np.ndarray) -> None:
        if self._seconds_to_first_update is None:
            self._seconds_to_first_update = round(time.monotonic() - self._started, 2)
        super().note_updates(names, metrics)

    def log(self, score_greedy: int | None = None, *, even_without_updates: bool = False) -> None:
        if not (self._unlogged or even_without_updates):
            return
        more = {"epsilon": epsilon(self.config, self.env_steps)} if self.config.acting == "epsilon" else {}
        if score_greedy is not None:
            more["score_greedy"] = self.score_greedy = score_greedy
        record = self._log(**more)
        for track in self._trackers:
            track(self.env_steps, {name: value for name, value in record.items() if value is not None})

    def conclude(self, device: str, score_greedy: int | None, **more: Any) -> None:
        """Writes the last line and the summary. The line follows the checkpoint, so a resumed run replaces it."""
        self.log(score_greedy)
        self._conclude(
            {name: self._settings[name] for name in ("game", "preset", "seed")},
            seconds_to_first_update=self._seconds_to_first_update,
            score_greedy=self.score_greedy if score_greedy is None else score_greedy,
            **{name: self._settings[name] for name in ("steps", "actions", "max_moves", "game_seed")},
            **more,
            device=device,
        )

    def _check_folder(self) -> None:
        fit_to_folder(self.config, self.story)

    def _describe(self) -> None:
        self.folder.describe(AGENT, self.story, self._settings)
