"""Go-Explore's first phase. Each round proposes rollouts from the archive, plays them and learns from them."""

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from abstract_play.explore.archive import Archive
from abstract_play.explore.features import Features, Kind, feature, kind_of, outcome
from abstract_play.explore.plans import Leg, Plan, Record
from abstract_play.explore.preconditions import Preconditions
from abstract_play.explore.proposals import Proposer
from abstract_play.explore.rollout_pool import RolloutPool
from abstract_play.explore.settings import ExploreSettings
from abstract_play.explore.storing import restored, stored
from abstract_play.explore.trajectories import Step, Trajectory, features_after
from abstract_play.explore.world_model import WorldModel

_SAVED = ("best", "steps", "rounds", "dropped", "playable", "planned", "inherited")


class Explorer:
    """Keeps the world model, the archive and the `best` trajectory. NumPy only."""

    def __init__(self, config: ExploreSettings, pool: RolloutPool) -> None:
        self.config, self.pool, self.max_moves = config, pool, config.max_moves or 0
        self.random = np.random.default_rng(config.seed)
        self.model, self.preconditions = WorldModel(), Preconditions()
        self.archive = Archive(self.model, self.max_moves)
        self.best: Trajectory | None = None
        self.steps = dict.fromkeys(("exploring", "returning", "shortening", "rehearsing"), 0)
        self.rounds = self.dropped = 0
        self.playable = 0  # The score of the latest replay check.
        self.planned: list[tuple[Trajectory | None, Plan]] = []  # A round that a signal has cut short keeps them.
        self.inherited: list[tuple[int, tuple[str, ...]]] = []  # An older format's trajectories, yet to be replayed.

    @property
    def env_steps(self) -> int:
        """Every command that has been played, for any purpose."""
        return sum(self.steps.values())

    def step(
        self, most_steps: int, signalled: Callable[[], bool] = bool, is_late: Callable[[], bool] = bool
    ) -> list[dict[str, Any]]:
        """One round, of at most `most_steps` steps. Returns a line for each episode.

        A signal leaves the whole round for the next call. When it is late, the rollouts not yet begun are dropped.
        """
        self.planned = self.planned or self._plan_round(most_steps)
        records = self.pool.run(self.model, [plan for _, plan in self.planned], lambda: signalled() or is_late())
        if len(records) < len(self.planned) and signalled():
            return []
        episodes = []
        for (start, plan), record in zip(self.planned, records, strict=False):
            self.pool.faults["halted_episodes"] += record is None or record.halted
            if record is None:  # It counts as one step, so that a game that kills every worker comes to an end.
                self.steps["exploring"] += 1
                continue
            self.pool.faults["halted_probes"] += record.halted_probes
            end = self.learn(start, plan, record)
            self.steps["returning"] += 0 if self.config.restore else len(plan.commands) + len(plan.script)
            self.steps["shortening"] += record.followed - len(plan.script)
            # A rollout that finds no valid command counts as one step too.
            self.steps["exploring"] += len(record.steps) - 1 - record.followed + (not end.moves)
            counts = {"score": end.score, "moves": end.moves, "halted": record.halted, "game_seed": plan.game_seed}
            episodes.append({"env_steps": self.env_steps, "terminated": end.step.ends and not record.halted, **counts})
        self.planned, self.rounds = [], self.rounds + 1
        return episodes

    def learn(self, start: Trajectory | None, plan: Plan, record: Record) -> Trajectory:
        """Takes in a rollout that went on from `start`, and returns its whole trajectory."""
        model, archive, first = self.model, self.archive, record.steps[0]
        model.note_rollout(record)
        trajectory, features = start or Trajectory(plan.game_seed, first), frozenset(first.gained)
        if start is None:
            model.admit(set(), first)
        played = {(last.room, step.command) for last, step in pairwise(record.steps)}
        leads, surveys = defaultdict[int, list[tuple[str, float]]](list), set(record.surveys)
        for lead in played:
            archive.leads.pop(lead, None)
        for lead, (at, appeal) in record.leads.items():
            leads[at] += [] if lead in played else [(lead[1], appeal)]
        for at, step in enumerate(record.steps):
            if at:
                self._learn_move(trajectory, features, step)
                features = features.difference(step.lost).union(step.gained)
                trajectory = trajectory.then(step)
            columns = np.array(model.table.columns_of(features), int)
            if at or start is None:
                archive.visit(trajectory, columns)
            if at in surveys:
                model.surveys[model.rooms[step.room], columns] += 1
            for failure, command in record.failures.get(at, ()):
                if self.preconditions.failed(failure, features, model.table):
                    model.preconditions[failure] = self.preconditions.likely(failure)
                elif kind_of(failure) == Kind.WAY:
                    model.note_mishap(failure, command)
            for command, appeal in leads.get(at, ()):
                archive.note_lead(trajectory, command, appeal)
            if self.best is None or trajectory.rank > self.best.rank:
                self.best = trajectory
        return trajectory

    def forget(self, prefix: Trajectory) -> None:
        """Drops every trajectory that begins with the same commands."""
        self.archive.forget(prefix)
        self.dropped += 1
        kept = [cell.trajectory for cell in self.archive.by_score.values()] + [*self.archive.shortest.values()]
        richest = max(kept, key=attrgetter("rank"), default=prefix.prefixes()[0])
        self.best = max(richest.prefixes(), key=attrgetter("rank"))

    def statistics(self) -> dict[str, Any]:
        """The figures that `explore` adds to each line of metrics."""
        return {
            "route_moves": self.best.moves if self.best else 0,
            "routes_dropped": self.dropped,
            "rooms": len(self.model.titles),
            **{f"steps_{name}": count for name, count in self.steps.items()},
        }

    def state_dict(self) -> dict[str, Any]:
        """A snapshot between rounds, of arrays and JSON values."""
        parts = {
            name: {key: value for key, value in vars(part).items() if key[0] != "_" and key != "table"}
            for name, part in self._parts().items()
        }
        parts["explorer"] = {name: getattr(self, name) for name in _SAVED}
        return stored(parts) | {"random": self.random.bit_generator.state, "faults": dict(self.pool.faults)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes up a state that `state_dict` gave."""
        parts = self._parts() | {"explorer": self}
        for name, attributes in restored({name: state[name] for name in (*parts, "tree")}).items():
            vars(parts[name]).update(attributes)
        self.random.bit_generator.state = state["random"]
        self.pool.faults.update(state["faults"])

    def _parts(self) -> dict[str, Any]:
        model = self.model
        return {"model": model, "table": model.table, "archive": self.archive, "preconditions": self.preconditions}

    def _plan_round(self, most_steps: int) -> list[tuple[Trajectory | None, Plan]]:
        """Each plan has the steps that those before it cannot take."""
        config, random, planned = self.config, self.random, list[tuple[Trajectory | None, Plan]]()
        proposer = Proposer(self.model, self.archive, self.preconditions, random)
        while len(planned) < config.num_envs and most_steps > 0:
            if self.inherited:
                game_seed, script = self.inherited.pop()
                planned.append((None, Plan(0, game_seed, script=script, max_moves=len(script))))
                continue
            start, legs, patience = proposer.propose(self.best)
            if start and not config.restore and start.moves >= most_steps:
                start, legs = None, list[Leg]()
            steps, free = start.steps() if start else [], start.moves if start and config.restore else 0
            plan = Plan(
                seed=int(random.integers(2**62)),
                game_seed=start.game_seed if start else self.pool.draw_seed(random),
                commands=tuple(step.command for step in steps[1:]),
                features=features_after(steps),
                rooms=frozenset(step.room for step in steps),
                legs=tuple(legs),
                # The paper's episodes last to the limit. Otherwise a dear return earns a longer stay.
                patience=self.max_moves if config.protocol else patience + (len(steps) - free) // 2,
                max_moves=min(self.max_moves, free + most_steps),
            )
            planned.append((start, plan))
            most_steps -= plan.max_moves - free
        by_odds = sorted(self.archive.leads.items(), key=lambda pair: pair[1].merit)
        self.model.leads = {room: lead.merit for (room, _), lead in by_odds}
        return planned

    def _learn_move(self, before: Trajectory, features: Features, step: Step) -> None:
        model, last = self.model, before.step
        model.learn(last, step, model.admit(features, step))
        if step.ends and step.score <= last.score:
            return
        way = [feature(Kind.WAY, last.room, step.room)] * (step.room != last.room)
        for success in (*(outcome(packed, last.room) for packed in step.gained if model.is_goal(packed)), *way):
            if self.preconditions.succeeded(success, features):
                model.preconditions[success] = self.preconditions.likely(success)
