"""Excursions: each returns to a route from the archive and goes on from there. NumPy only."""

import sys
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from abstract_play.explore import novelty
from abstract_play.explore.archive import Archive, draw
from abstract_play.explore.atlas import Atlas
from abstract_play.explore.lessons import Lessons
from abstract_play.explore.routes import Route, StoredState, routes_as_arrays, routes_from_arrays
from abstract_play.explore.scouts import Scouts
from abstract_play.explore.shortening import Replayer, Stop
from abstract_play.games.foresight import Sight
from abstract_play.games.shard import Job, Result
from abstract_play.games.state import GameState
from abstract_play.runs.scores import Scores
from abstract_play.skills.config import Config

_PATIENCE = 20  # Moves that an excursion goes on without a discovery.
_SHORTENING_SHARE = 0.5  # Of all steps, at most.
_LONG = 40  # Moves beyond its settled ones at which a route is shortened before it is used.
_MOST_FOR_ONE_SHORTENING = 20_000
_MOST_STATES = 2048  # Routes that keep their state, at 6 KB each. A replay rebuilds an older one's in milliseconds.


@dataclass
class Excursion:
    route: Route
    command: str | None = None  # the next one; None while it is still returning
    patience: int = 0
    room: int = 0
    holds: list[int] = field(default_factory=list)  # indices of its traits now
    had: set[int] = field(default_factory=set)  # and at any time
    is_placed: bool = False  # its environment stands at the end of its route


class Explorer:
    def __init__(self, config: Config, pool: Scouts) -> None:
        self.config, self.pool = config, pool
        self.random = np.random.default_rng(config.seed)
        self.archive, self.atlas, self.lessons = Archive(), Atlas(), Lessons(config)
        self.replayer = Replayer(pool.rig.game, bool(config.restore))
        self.best: Route | None = None
        self.steps = dict.fromkeys(("exploring", "returning", "shortening", "rehearsing"), 0)
        self.rounds = self.dropped = 0
        self.scores = Scores()
        self._with_state: deque[Route] = deque()
        self._base = np.frombuffer(pool.rig.game.story.data, np.uint8, pool.rig.game.story.static)

    @property
    def env_steps(self) -> int:
        return sum(self.steps.values())

    def reset(self) -> None:
        self._excursions: list[Excursion | None] = [None] * self.config.num_envs

    def step(self, room_for: int) -> list[dict[str, Any]]:
        """One move in each environment. Returns a record of each episode that ended.

        `room_for` bounds the steps that shortening may use.
        """
        self._limit, self.rounds = self.env_steps + room_for, self.rounds + 1
        if self.best and self.best.settled < self.best.moves and not self.best.superseded:
            self._shortened(self.best, keep_things=False)
        excursions = [own or self._begin() for own in self._excursions]
        results = self.pool.run([self._job(env, own) for env, own in enumerate(excursions)])
        ended = []
        for env, (excursion, result) in enumerate(zip(excursions, results, strict=True)):
            goes_on = self._arrive(excursion, result)
            self._excursions[env] = excursion if goes_on else None
            ended += [] if goes_on else [self._end(result)]
        return ended

    def forget(self, game_seed: int, commands: tuple[str, ...]) -> None:
        """Drops every route that begins like this."""

        def is_lost(route: Route) -> bool:
            return route.game_seed == game_seed and route.commands[: len(commands)] == commands

        self.archive.forget(is_lost)
        self.dropped += 1
        self._excursions = [None if own and is_lost(own.route) else own for own in self._excursions]
        self.best = max(self.archive.kept_routes(), key=lambda route: route.rank, default=Route(game_seed))

    def odds(self, excursion: Excursion, result: Result, sight: Sight, situation: np.ndarray) -> np.ndarray:
        return novelty.appeal(self.archive, sight, situation, excursion.route.score, excursion.had)

    def statistics(self) -> dict[str, Any]:
        return {
            **self.scores.statistics(),
            "route_moves": self.best.moves if self.best else 0,
            "routes_dropped": self.dropped,
            "rooms": len(self.atlas.titles),
            **{f"steps_{name}": count for name, count in self.steps.items()},
            "vocabulary": len(self.lessons.memory.store.word_ids),
            **self.lessons.memory.store.counts,
            **self.pool.faults,
        }

    def state_dict(self) -> dict[str, Any]:
        """A snapshot between steps, of arrays and JSON values."""
        walking = [own.route for own in self._excursions if own]
        best = [] if self.best is None else [self.best]
        routes = list(dict.fromkeys([*self.archive.kept_routes(), *best, *walking]))
        numbers = {route: number for number, route in enumerate(routes)}
        return {
            **self.lessons.state_dict(),
            "pool": self.pool.state_dict(),
            "random": self.random.bit_generator.state,
            "routes": routes_as_arrays(routes),
            "archive": self.archive.state_dict(numbers),
            "atlas": self.atlas.as_json(),
            "best": [numbers[route] for route in best],
            "excursions": [
                own and vars(own) | {"route": numbers[own.route], "had": sorted(own.had)} for own in self._excursions
            ],
            **self.scores.state_dict(),
            "steps": dict(self.steps),
            "rounds": self.rounds,
            "dropped": self.dropped,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        routes = routes_from_arrays(state["routes"])
        self.lessons.load_state_dict(state)
        self.pool.load_state_dict(state["pool"])
        self.random.bit_generator.state = state["random"]
        self.archive.load_state_dict(state["archive"], routes)
        self.atlas.load(state["atlas"])
        self.best = next((routes[number] for number in state["best"]), None)
        self._excursions = [
            own and Excursion(**own | {"route": routes[own["route"]], "had": set(own["had"]), "is_placed": False})
            for own in state["excursions"]
        ]
        self.steps, self.rounds, self.dropped = state["steps"], state["rounds"], state["dropped"]
        self.scores.load_state_dict(state)

    def _begin(self) -> Excursion:
        if not self.archive.cells:
            return Excursion(Route(self.pool.draw_seed(self.random)), patience=_PATIENCE)
        route, reason = self.archive.pick(self.random)
        if route.moves - route.settled >= _LONG and not route.superseded:
            route = self._shortened(route, keep_things=True, reason=reason)
        returning = 0 if self.config.restore else route.moves
        self.steps["returning"] += returning
        # A dear return earns a longer stay.
        return Excursion(route, patience=_PATIENCE + returning // 2)

    def _job(self, env: int, excursion: Excursion) -> Job:
        route = excursion.route
        if excursion.is_placed:
            return Job(env, command=excursion.command)
        if route.state:
            return Job(env, route.state.restored(), command=excursion.command)
        return Job(env, game_seed=route.game_seed, history=route.commands, command=excursion.command)

    def _arrive(self, excursion: Excursion, result: Result) -> bool:
        """Takes in a result and chooses the next command. Returns whether the excursion goes on."""
        assert result.scouted
        (state, sight), archive, old = result.scouted, self.archive, excursion.route
        self.steps["exploring"] += excursion.command is not None
        if state.halted:
            return False
        situation = archive.situation(sight.room, sight.traits)
        commands = old.commands if excursion.command is None else (*old.commands, excursion.command)
        route = Route(old.game_seed, commands, state.view.score, state.terminated, old.settled)
        if excursion.command is not None:
            excursion.patience -= 1
            if archive.gain(np.setdiff1d(situation, excursion.holds)) or route.score > old.score:
                excursion.patience = max(excursion.patience, _PATIENCE)
        self._keep(route, state, sight, situation)
        if state.terminated:
            return False
        name = self.pool.rig.game.objects.short_names[sight.room] or state.view.look
        self.atlas.note(excursion.room, excursion.command, sight.room, name)
        if result.truncated or excursion.patience <= 0 or not sight.previews:
            return False
        excursion.route, excursion.room, excursion.is_placed = route, sight.room, True
        excursion.holds = situation.tolist()
        excursion.had.update(excursion.holds)
        odds = self.odds(excursion, result, sight, situation)
        excursion.command = sys.intern(result.observed[1]["valid_actions"][draw(self.random, odds)])
        return True

    def _keep(self, route: Route, state: GameState, sight: Sight, situation: np.ndarray) -> None:
        if self.best is None or route.rank > self.best.rank:
            self.best = route
            self.scores.see(route.score)
        if not route.ends and route.moves < (self.config.max_moves or 0):
            for preview in filter(None, sight.previews):
                self.archive.row(preview.room)
            is_kept = self.archive.visit(route, sight.room, situation, novelty.unseen(self.archive, sight))
            if is_kept and self.config.restore:
                route.state = StoredState(state, self._base)
                self._with_state.append(route)
                if len(self._with_state) > _MOST_STATES:
                    self._with_state.popleft().state = None

    def _shortened(self, route: Route, keep_things: bool, reason: int | None = None) -> Route:
        """A shorter route to the same score and, if `keep_things`, with what made the archive keep this one."""
        if self.steps["shortening"] > _SHORTENING_SHARE * self.env_steps or self.env_steps >= self._limit:
            return route
        traits_of, replayer, before = self.pool.rig.foresight.traits, self.replayer, self.replayer.steps
        stops = replayer.trail(route, route.settled)
        wanted = self.archive.essentials(traits_of(stops[-1].snapshot.ram), reason) if keep_things else set()

        def keeps(stop: Stop) -> bool:
            return stop.score >= route.score and stop.ends == route.ends and wanted <= traits_of(stop.snapshot.ram)

        stops = replayer.shorten(stops, keeps, min(_MOST_FOR_ONE_SHORTENING, self._limit - self.env_steps))
        self.steps["shortening"] += replayer.steps - before
        commands = (*route.commands[: route.settled], *(stop.command for stop in stops[1:]))
        shorter = Route(route.game_seed, commands, stops[-1].score, route.ends, settled=len(commands))
        route.superseded = True
        sight = Sight(stops[-1].room, traits_of(stops[-1].snapshot.ram), ())
        if not keep_things:
            self.archive.mark_needed(sight.traits - traits_of(stops[0].snapshot.ram))
        self._keep(shorter, replayer.state_at(stops[-1], shorter), sight, self.archive.situation(*sight[:2]))
        return shorter

    def _end(self, result: Result) -> dict[str, Any]:
        info = result.observed[1]
        self.scores.end_episode(info["score"])
        counts = {name: info[name] for name in ("score", "moves", "halted", "game_seed")}
        return {"env_steps": self.env_steps, "terminated": result.terminated, **counts}
