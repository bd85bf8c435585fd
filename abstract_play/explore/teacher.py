"""Makes the network a policy that plays the explorer's best route."""

from collections.abc import Callable
from typing import Any

import numpy as np

from abstract_play.explore.explorer import Explorer
from abstract_play.explore.rehearsal import Rehearsal, Rehearser
from abstract_play.explore.routes import Route
from abstract_play.games.env import TextGame
from abstract_play.games.memory import Memory
from abstract_play.optimiser import LearnerState
from abstract_play.skills import learner
from abstract_play.skills.engines import make_engine
from abstract_play.skills.policy import Policy, greedy_episodes

_OTHER_SEEDS = 24  # Further rehearsals when the emulator's seed is random.
_ROUTES_TO_TRY, _GAPS_TO_MEND, _FRESH_STARTS = 4, 3, 2


class Teacher:
    def __init__(self, explorer: Explorer, saved: dict[str, Any] | None) -> None:
        self._explorer, self._config, config = explorer, explorer.config, explorer.config
        assert config.actions is not None
        self._game = TextGame(config.game, config.actions, None, config.game_seed)
        self._other_seeds = _OTHER_SEEDS * (config.game_seed == "random")
        state = learner.initial_state(config, config.seed, learner.vocabulary_capacity(config, 0))
        self._engine = make_engine(config, [config.seed], [LearnerState(**saved["state"]) if saved else state])
        # The wording of valid commands drifts as the search learns, so a policy keeps the memory of its lesson.
        self._search_memory = Memory()
        self.move_limit = 1
        self.score: int | None = None  # of a greedy episode
        self._taught: list[int] | None = None  # the `rank` of the route that was last learnt
        self.failures = 0  # lessons in a row that did not teach their route
        if saved:
            self._engine.capacities.update(saved["capacities"])
            self._search_memory.commit(saved["search_memory"])
            self.move_limit, self.score, self._taught = saved["move_limit"], saved["score"], saved["taught"]
            self.failures = saved.get("failures", 0)

    def examples_due(self) -> int | None:
        """About how many the next lesson has. None if the best route has been learnt."""
        best = self._explorer.best
        return None if best is None or list(best.rank) == self._taught else (1 + self._other_seeds) * best.moves

    def teach(self, should_stop: Callable[[], bool], note: Callable[[list[str], np.ndarray], None]) -> None:
        """Gives one lesson, and passes its metrics to `note`. The earlier policy stays if the new one is worse.

        The route counts as taught only if the new policy can play it.
        """
        explorer, config, lessons = self._explorer, self._config, self._explorer.lessons
        random, memory = np.random.default_rng([config.seed, explorer.env_steps]), Memory()
        route, first, rehearser = self._rehearse_best(memory)
        seeds = [explorer.pool.draw_seed(random) for _ in range(self._other_seeds)]
        rehearsals = [first, *(self._rehearse(rehearser, seed, memory) for seed in seeds)]
        earlier, move_limit = self._engine.states(), max(1, *(len(own.examples) for own in rehearsals))
        if examples := [example for own in rehearsals for example in own.examples]:
            lessons.replace(examples)
            for start in range(_FRESH_STARTS + 1):
                for metrics in lessons.practise(self._engine, random, should_stop):
                    note(learner.metric_names(config), metrics)
                if not lessons.is_stuck or start == _FRESH_STARTS:
                    break
                # The Q head can settle where it no longer tells states apart. New weights learn in seconds.
                fresh = learner.initial_state(config, int(random.integers(2**31)), self._engine.vocabulary_capacity)
                self._engine = make_engine(config, [config.seed], [fresh])
        policy = Policy(self._engine, [lessons.memory.store], move_limit, memory)
        scores = [greedy_episodes(policy, [self._game], seed)[0]["score"] for seed in range(1 + len(seeds) // 8)]
        score = round(sum(scores) / len(scores))
        # Under other seeds, chance can keep a policy that has every answer right from the route's score.
        knows_it = bool(seeds and examples) and lessons.is_learnt and first.score >= route.score
        if score >= route.score or knows_it:
            self._taught, self.failures = list(route.rank), 0
        else:
            self.failures += 1
        if self.score is None or score >= self.score:
            self.move_limit, self.score, self._search_memory = move_limit, score, memory
        else:
            self._engine = make_engine(config, [config.seed], earlier)

    def state_dict(self) -> dict[str, Any]:
        return {
            "state": self._engine.states()[0]._asdict(),
            "capacities": dict(self._engine.capacities),
            "search_memory": self._search_memory.as_facts(),
            "move_limit": self.move_limit,
            "score": self.score,
            "taught": self._taught,
            "failures": self.failures,
        }

    def _rehearse_best(self, memory: Memory) -> tuple[Route, Rehearsal, Rehearser]:
        """Fills `memory`. The archive loses the routes that cannot be played with valid commands."""
        explorer, pool = self._explorer, self._explorer.pool
        for _ in range(_ROUTES_TO_TRY):
            route = explorer.best
            assert route is not None
            rehearser = Rehearser(pool.rig, explorer.replayer.trail(route))
            explorer.steps["rehearsing"] += route.moves
            searched: set[int] = set()
            while True:
                memory.copy_from(pool.rig.memory)
                result = self._rehearse(rehearser, route.game_seed, memory)
                if result.score >= route.score or not result.gaps:
                    return route, result, rehearser
                gap = min(result.gaps, key=lambda own: own[:2])
                if gap.moves in searched or len(searched) == _GAPS_TO_MEND:
                    break
                searched.add(gap.moves)
                pool.search_thoroughly(gap.view)
            explorer.forget(route.game_seed, route.commands[: gap.moves])
        assert route is not None
        return route, result, rehearser

    def _rehearse(self, rehearser: Rehearser, game_seed: int, memory: Memory) -> Rehearsal:
        self._game.set_memory(memory)
        result = rehearser.rehearse(self._game, game_seed, self._config.max_moves or 0)
        self._explorer.steps["rehearsing"] += result.steps
        return result
