"""Go-Explore's first phase: each rollout returns to a cell of the archive, and explores from there. NumPy only."""

import sys
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from abstract_play.explore import novelty
from abstract_play.explore.archive import Archive, draw
from abstract_play.explore.room_map import RoomMap
from abstract_play.explore.settings import ExploreSettings
from abstract_play.explore.shortening import Replayer, Waypoint
from abstract_play.explore.trajectories import StoredState, Trajectory, trajectories_as_arrays, trajectories_from_arrays
from abstract_play.games.job_pool import JobPool
from abstract_play.games.lookahead import Outlook
from abstract_play.games.shard import Job, Result
from abstract_play.games.state import GameState

_PATIENCE = 20  # Moves that a rollout goes on without a discovery.
_SHORTENING_SHARE = 0.5  # Of all steps, at most.
_LONG = 40  # Moves beyond its settled ones at which a trajectory is shortened before it is used.
_MOST_FOR_ONE_SHORTENING = 20_000
_MOST_STATES = 2048  # Trajectories that keep their state, at 6 KB each. A replay rebuilds an older one's.


@dataclass
class Rollout:
    """One environment's present episode."""

    trajectory: Trajectory
    command: str | None = None  # the next one; None while it is still returning
    patience: int = 0
    room: int = 0
    holds: list[int] = field(default_factory=list)  # indices of its features now
    had: set[int] = field(default_factory=set)  # and at any time
    is_placed: bool = False  # its environment stands at the end of its trajectory

    def to_json(self, numbers: dict[Trajectory, int]) -> dict[str, Any]:
        """For a checkpoint, with a number in place of the trajectory."""
        return vars(self) | {"trajectory": numbers[self.trajectory], "had": sorted(self.had)}

    @classmethod
    def from_json(cls, saved: dict[str, Any], trajectories: list[Trajectory]) -> "Rollout":
        """The inverse of `to_json`. Its environment has yet to be placed."""
        kept = {name: saved[name] for name in ("command", "patience", "room", "holds")}
        return cls(trajectories[saved["trajectory"]], **kept, had=set(saved["had"]))


class Explorer:
    """Runs rollouts in a pool of games, and keeps the archive, the map and the `best` trajectory."""

    def __init__(self, config: ExploreSettings, pool: JobPool) -> None:
        self.config, self.pool = config, pool
        self.random = np.random.default_rng(config.seed)
        self.archive, self.room_map = Archive(), RoomMap()
        self.replayer = Replayer(pool.rig.game, bool(config.restore))
        self.best: Trajectory | None = None
        self.steps = dict.fromkeys(("exploring", "returning", "shortening", "rehearsing"), 0)
        self.rounds = self.dropped = 0
        self._rollouts: list[Rollout | None] = [None] * config.num_envs
        self._with_state: deque[Trajectory] = deque()
        self._base = np.frombuffer(pool.rig.game.story.data, np.uint8, pool.rig.game.story.static)

    @property
    def env_steps(self) -> int:
        """Every command that has been played, for any purpose."""
        return sum(self.steps.values())

    def step(self, room_for: int) -> list[dict[str, Any]]:
        """One move in each environment. Returns a record of each episode that ended.

        `room_for` bounds the steps that shortening may use.
        """
        self._limit, self.rounds = self.env_steps + room_for, self.rounds + 1
        if self.best and self.best.settled < self.best.moves and not self.best.superseded:
            self._shortened(self.best, keep_things=False)
        rollouts = [rollout or self._begin() for rollout in self._rollouts]
        results = self.pool.run([self._job(env, rollout) for env, rollout in enumerate(rollouts)])
        ended = []
        for env, (rollout, result) in enumerate(zip(rollouts, results, strict=True)):
            goes_on = self._arrive(rollout, result)
            self._rollouts[env] = rollout if goes_on else None
            ended += [] if goes_on else [self._end(result)]
        return ended

    def forget(self, game_seed: int, commands: tuple[str, ...]) -> None:
        """Drops every trajectory that begins like this."""

        def is_lost(trajectory: Trajectory) -> bool:
            return trajectory.game_seed == game_seed and trajectory.commands[: len(commands)] == commands

        self.archive.forget(is_lost)
        self.dropped += 1
        self._rollouts = [None if going and is_lost(going.trajectory) else going for going in self._rollouts]
        self.best = max(
            self.archive.kept_trajectories(), key=lambda trajectory: trajectory.rank, default=Trajectory(game_seed)
        )

    def odds(self, rollout: Rollout, result: Result, outlook: Outlook, situation: np.ndarray) -> np.ndarray:
        """The odds [A] of choosing each valid command."""
        return novelty.appeal(self.archive, outlook, situation, rollout.trajectory.score, rollout.had)

    def statistics(self) -> dict[str, Any]:
        """The figures that `explore` adds to each line of metrics."""
        return {
            "route_moves": self.best.moves if self.best else 0,
            "routes_dropped": self.dropped,
            "rooms": len(self.room_map.titles),
            **{f"steps_{name}": count for name, count in self.steps.items()},
        }

    def state_dict(self) -> dict[str, Any]:
        """A snapshot between steps, of arrays and JSON values."""
        walking = [rollout.trajectory for rollout in self._rollouts if rollout]
        best = [] if self.best is None else [self.best]
        trajectories = list(dict.fromkeys([*self.archive.kept_trajectories(), *best, *walking]))
        numbers = {trajectory: number for number, trajectory in enumerate(trajectories)}
        return {
            "pool": self.pool.state_dict(),
            "random": self.random.bit_generator.state,
            "trajectories": trajectories_as_arrays(trajectories),
            "archive": self.archive.state_dict(numbers),
            "map": self.room_map.as_json(),
            "best": [numbers[trajectory] for trajectory in best],
            "rollouts": [rollout and rollout.to_json(numbers) for rollout in self._rollouts],
            "steps": dict(self.steps),
            "rounds": self.rounds,
            "dropped": self.dropped,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes up a state that `state_dict` gave."""
        trajectories = trajectories_from_arrays(state["trajectories"])
        self.pool.load_state_dict(state["pool"])
        self.random.bit_generator.state = state["random"]
        self.archive.load_state_dict(state["archive"], trajectories)
        self.room_map.load(state["map"])
        self.best = next((trajectories[number] for number in state["best"]), None)
        self._rollouts = [saved and Rollout.from_json(saved, trajectories) for saved in state["rollouts"]]
        self.steps, self.rounds, self.dropped = state["steps"], state["rounds"], state["dropped"]

    def _begin(self) -> Rollout:
        if not self.archive.cells:
            return Rollout(Trajectory(self.pool.draw_seed(self.random)), patience=_PATIENCE)
        trajectory, reason = self.archive.pick(self.random)
        if trajectory.moves - trajectory.settled >= _LONG and not trajectory.superseded:
            trajectory = self._shortened(trajectory, keep_things=True, reason=reason)
        returning = 0 if self.config.restore else trajectory.moves
        self.steps["returning"] += returning
        # A dear return earns a longer stay.
        return Rollout(trajectory, patience=_PATIENCE + returning // 2)

    def _job(self, env: int, rollout: Rollout) -> Job:
        trajectory, job = rollout.trajectory, Job(env, command=rollout.command, look_ahead=True)
        if rollout.is_placed:
            return job
        if trajectory.state:
            return job._replace(state=trajectory.state.restored())
        return job._replace(game_seed=trajectory.game_seed, history=trajectory.commands)

    def _arrive(self, rollout: Rollout, result: Result) -> bool:
        """Takes in a result and chooses the next command. Returns whether the rollout goes on."""
        assert result.lookahead
        (state, outlook), archive, old = result.lookahead, self.archive, rollout.trajectory
        self.steps["exploring"] += rollout.command is not None
        if state.halted:
            return False
        situation = archive.situation(outlook.room, outlook.features)
        commands = old.commands if rollout.command is None else (*old.commands, rollout.command)
        trajectory = Trajectory(old.game_seed, commands, state.view.score, state.terminated, old.settled)
        if rollout.command is not None:
            rollout.patience -= 1
            if archive.gain(np.setdiff1d(situation, rollout.holds)) or trajectory.score > old.score:
                rollout.patience = max(rollout.patience, _PATIENCE)
        self._keep(trajectory, state, outlook, situation)
        if state.terminated:
            return False
        name = self.pool.rig.game.objects.short_names[outlook.room] or state.view.look
        self.room_map.note(rollout.room, rollout.command, outlook.room, name)
        if result.truncated or rollout.patience <= 0 or not outlook.previews:
            return False
        rollout.trajectory, rollout.room, rollout.is_placed = trajectory, outlook.room, True
        rollout.holds = situation.tolist()
        rollout.had.update(rollout.holds)
        odds = self.odds(rollout, result, outlook, situation)
        rollout.command = sys.intern(result.observed[1]["valid_actions"][draw(self.random, odds)])
        return True

    def _keep(self, trajectory: Trajectory, state: GameState, outlook: Outlook, situation: np.ndarray) -> None:
        if self.best is None or trajectory.rank > self.best.rank:
            self.best = trajectory
        if not trajectory.ends and trajectory.moves < (self.config.max_moves or 0):
            for preview in filter(None, outlook.previews):
                self.archive.row(preview.room)
            is_kept = self.archive.visit(trajectory, outlook.room, situation, novelty.unseen(self.archive, outlook))
            if is_kept and self.config.restore:
                trajectory.state = StoredState(state, self._base)
                self._with_state.append(trajectory)
                if len(self._with_state) > _MOST_STATES:
                    self._with_state.popleft().state = None

    def _shortened(self, trajectory: Trajectory, keep_things: bool, reason: int | None = None) -> Trajectory:
        """A shorter trajectory to the same score and, if `keep_things`, with what made the archive keep this one."""
        if self.steps["shortening"] > _SHORTENING_SHARE * self.env_steps or self.env_steps >= self._limit:
            return trajectory
        features_of, replayer, before = self.pool.rig.lookahead.features, self.replayer, self.replayer.steps
        waypoints = replayer.trail(trajectory, trajectory.settled)
        wanted = self.archive.essentials(features_of(waypoints[-1].snapshot.ram), reason) if keep_things else set()

        def keeps(waypoint: Waypoint) -> bool:
            return (
                waypoint.score >= trajectory.score
                and waypoint.ends == trajectory.ends
                and wanted <= features_of(waypoint.snapshot.ram)
            )

        waypoints = replayer.shorten(waypoints, keeps, min(_MOST_FOR_ONE_SHORTENING, self._limit - self.env_steps))
        self.steps["shortening"] += replayer.steps - before
        commands = (*trajectory.commands[: trajectory.settled], *(waypoint.command for waypoint in waypoints[1:]))
        shorter = Trajectory(
            trajectory.game_seed, commands, waypoints[-1].score, trajectory.ends, settled=len(commands)
        )
        trajectory.superseded = True
        outlook = Outlook(waypoints[-1].room, features_of(waypoints[-1].snapshot.ram), ())
        if not keep_things:
            self.archive.mark_needed(outlook.features - features_of(waypoints[0].snapshot.ram))
        self._keep(shorter, replayer.state_at(waypoints[-1], shorter), outlook, self.archive.situation(*outlook[:2]))
        return shorter

    def _end(self, result: Result) -> dict[str, Any]:
        info = result.observed[1]
        counts = {name: info[name] for name in ("score", "moves", "halted", "game_seed")}
        return {"env_steps": self.env_steps, "terminated": result.terminated, **counts}
