"""Plays whole rollouts in worker processes. It is here that the protocol decides what a rollout is handed."""

import pickle
from collections import deque
from collections.abc import Callable, Sequence
from itertools import takewhile
from multiprocessing.connection import wait
from typing import Any

from abstract_play.explore.following import Follower
from abstract_play.explore.lookahead import OneStepLookahead
from abstract_play.explore.novelty import NoveltyPolicy
from abstract_play.explore.paper_game import PaperGame
from abstract_play.explore.plans import Plan, Record
from abstract_play.explore.rollout import Rollout
from abstract_play.explore.senses import Senses
from abstract_play.explore.settings import ExploreSettings
from abstract_play.explore.text_senses import TextSenses
from abstract_play.explore.world_model import WorldModel
from abstract_play.games.env import EpisodeSettings
from abstract_play.games.episode import GameWithSearch, require_score
from abstract_play.games.machine.game import Game
from abstract_play.games.machine.story import StoryFile
from abstract_play.games.startup_check import playable_story
from abstract_play.support.errors import UserError
from abstract_play.support.workers import DEADLINE_SECONDS, WorkerPool

_SECONDS_A_ROLLOUT = 10 * DEADLINE_SECONDS


def play(senses: Senses, model: WorldModel, plan: Plan) -> Record:
    """Plays one rollout."""
    rollout = Rollout(senses, model, plan)
    follower = Follower(rollout)
    follower.follow_plan()
    NoveltyPolicy(rollout, follower).explore()
    rollout.record.variables = sorted(senses.quiet_changes())
    return rollout.record


class _Player:
    """One process's game."""

    def __init__(self, story: StoryFile, actions: Any, protocol: str | None) -> None:
        self.game = Game(story)
        rig = GameWithSearch(self.game, actions)
        self._senses: Senses = TextSenses(PaperGame(rig)) if protocol == "paper" else OneStepLookahead(rig)

    def play(self, model: WorldModel | bytes | None, plan: Plan) -> Record:
        """Plays a rollout. Without a model, it uses the last one."""
        if model is not None:
            self._model = pickle.loads(model) if isinstance(model, bytes) else model
        halted = self.game.halted_probes
        record = play(self._senses, self._model, plan)
        record.halted_probes = self.game.halted_probes - halted
        return record


class RolloutPool:
    """Records do not depend on the number of workers, or on whether one is killed and replaced."""

    def __init__(self, config: ExploreSettings, workers: int) -> None:
        arguments = playable_story(config.game), config.actions, config.protocol
        self._name, self._local = arguments[0].name, _Player(*arguments)  # It refuses before any worker starts.
        require_score(self._local.game)
        self.draw_seed = EpisodeSettings(config.max_moves, config.game_seed, self._local.game.default_seed).draw_seed
        self.workers = WorkerPool(_Player, [arguments] * min(workers, config.num_envs))
        self.faults = {"halted_episodes": 0, "halted_probes": 0, "replaced_workers": 0}

    def run(
        self, model: WorldModel, plans: Sequence[Plan], should_stop: Callable[[], bool] = bool
    ) -> list[Record | None]:
        """Each plan's record, or None for one that kills two workers. Fewer, if it had to stop."""
        if self.workers:
            results = self._spread(pickle.dumps(model, pickle.HIGHEST_PROTOCOL), plans, should_stop)
        else:
            results = {
                at: self._local.play(model, plan)
                for at, plan in takewhile(lambda _: not should_stop(), enumerate(plans))
            }
        return [results[at] for at in range(len(results))]

    def close(self) -> None:
        """Ends the workers."""
        self.workers.close()

    def _spread(self, model: bytes, plans: Sequence[Plan], should_stop: Callable[[], bool]) -> dict[int, Any]:
        """Gives each plan to the next worker that is free."""
        children, waiting = self.workers.children, deque(range(len(plans)))
        results, busy, has_model = dict[int, Any](), dict[int, int](), set[int]()
        while True:
            for number in range(len(children)):
                if waiting and number not in busy and not should_stop():
                    busy[number] = waiting.popleft()
                    children[number].post((_Player.play, (None if number in has_model else model, plans[busy[number]])))
                    has_model.add(number)
            if not busy:
                return results
            ready = wait([children[number].connection for number in busy], _SECONDS_A_ROLLOUT)
            for number in [number for number in busy if children[number].connection in ready or not ready]:
                at = busy.pop(number)
                results[at] = children[number].reply(0) or self._recover(number, model, plans[at])

    def _recover(self, number: int, model: bytes, plan: Plan) -> Any:
        """Replaces a worker and repeats its rollout. If that kills the new one too, it costs only that rollout."""
        for attempt in (plan, Plan(0, plan.game_seed)):
            self.faults["replaced_workers"] += 1
            if result := self.workers.replace(number)(_Player.play, model, attempt):
                return result if attempt is plan else None
        raise UserError(f"A worker for {self._name} fails each time it starts; see the messages above.")
