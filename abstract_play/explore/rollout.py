"""One episode: return to the end of a trajectory, follow a plan, and explore from where that leads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from abstract_play.explore.features import Features, Kind, carried, code, feature, rewards
from abstract_play.explore.senses import Senses, Sight
from abstract_play.explore.trajectories import Step
from abstract_play.explore.world_model import Effect, WorldModel
from abstract_play.games.actions.phrases import FILLER

_TRIES, _MOST_FAILURES, _MOST_DETOURS, _MOST_DROPS = 8, 4, 4, 2


class Leg(NamedTuple):
    """One step of a plan: go to a room by any route, and play a command there."""

    room: int
    command: str | None  # None only goes there
    target: int  # the room that it should lead to
    gained: Features = frozenset()  # what it gained when it was seen
    wanted: Features = frozenset()  # what it is for


class Plan(NamedTuple):
    """What a rollout is to do."""

    seed: int
    game_seed: int
    commands: tuple[str, ...] = ()  # of the return
    features: Features = frozenset()  # at its end
    script: tuple[str, ...] = ()  # commands to play next, whatever they do
    legs: tuple[Leg, ...] = ()
    patience: float = 0  # Moves that it explores without a discovery.
    max_moves: int = 0
    is_strict: bool = False  # It plays only valid commands, as a policy must.


class Demonstration(NamedTuple):
    """A state, its valid commands, and the one to choose."""

    observation: dict[str, str]
    commands: Sequence[str]
    choice: str


@dataclass
class Record:
    """What a rollout saw. Each `at` is an index of `steps`, whose first is the state that it returned to."""

    steps: list[Step] = field(default_factory=list)
    followed: int = 0  # moves of following the plan
    surveys: list[int] = field(default_factory=list)  # at: the valid commands were weighed
    leads: dict[tuple[int, str], tuple[int, float]] = field(default_factory=dict)  # (room, command) -> at, appeal
    failures: dict[int, list[tuple[int, str]]] = field(default_factory=dict)  # at -> outcomes, with their commands
    titles: dict[int, str] = field(default_factory=dict)
    signs: set[int] = field(default_factory=set)
    pairs: set[int] = field(default_factory=set)
    variables: list[tuple[int, int]] = field(default_factory=list)
    demonstrations: list[Demonstration] = field(default_factory=list)
    halted: bool = False


class Rollout:
    """Plays moves and records them, and knows how to follow a plan where the game takes another turn."""

    def __init__(self, senses: Senses, model: WorldModel, plan: Plan) -> None:
        self.senses, self.model, self.plan, self.random = senses, model, plan, Random(plan.seed)
        self.record, self.moves = Record(), len(plan.commands)
        self.tried: Counter[tuple[int, str]] = Counter()
        self.closed: set[tuple[int, str]] = set()  # Ways that have failed.
        self._rewards = frozenset(rewards(plan.features))
        self._effort: tuple[int, str] | None = None
        self._wanted: set[int] = set()
        self._arrive("", senses.return_to(plan.game_seed, plan.commands, plan.features, model.variables), frozenset())

    @property
    def is_over(self) -> bool:
        """Whether the game has ended, or the moves are spent."""
        return self.sight.ends or self.moves >= self.plan.max_moves

    @property
    def at(self) -> int:
        """The index of the latest step."""
        return len(self.record.steps) - 1

    def effect(self, command: str) -> Effect | None:
        """What a command would do here: by a preview, or else as it did before."""
        if (after := self.senses.preview(command)) is None:
            return self.model.effects.get(self.sight.room, {}).get(command)
        now = self.sight
        gained, lost = after.features - now.features, now.features - after.features
        if after.score > now.score:
            gained |= {self._reward(command, after)} - self._rewards
        return Effect(after.room, after.score - now.score, after.ends, tuple(sorted(gained)), tuple(sorted(lost)))

    def play(self, command: str, wanted: Features = frozenset()) -> Step:
        """Plays a command. Its reward, if any, is taken to be the one that is `wanted`, whatever the wording."""
        senses, before = self.senses, self.features
        if self.plan.is_strict:
            self.record.demonstrations.append(Demonstration(senses.texts(), senses.commands(), command))
        self.tried[self.sight.room, command] += 1
        self.moves += 1
        sight = senses.play(command)
        if sight.score > self.sight.score:
            self._rewards |= {min(rewards(wanted) - self._rewards, default=self._reward(command, sight))}
        return self._arrive(command, sight, before)

    def follow_plan(self) -> None:
        """Follows each leg, until several in a row have failed."""
        for command in self.plan.script:
            self.play(command)
        failures = 0
        self._wanted = {packed for leg in self.plan.legs for packed in leg.wanted}
        for leg in self.plan.legs:
            if self.is_over or failures >= _MOST_FAILURES:
                break
            if not (leg.wanted and leg.wanted <= self.features):
                failures = 0 if self.travel(leg.room) and self.follow(leg, _TRIES) else failures + 1
        self.record.followed = self.at

    def travel(self, room: int) -> bool:
        """Walks to a room by the map. Returns whether it arrived."""
        detours = 0
        while self.sight.room != room and not self.is_over and detours < _MOST_DETOURS:
            here = self.sight.room
            if (route := self.model.routes(here, self.features, self.closed, room).get(room)) is None:
                return False
            detours += not self.follow(Leg(here, route.command, route.room), _TRIES // 2)
        return self.sight.room == room and not self.is_over

    def follow(self, leg: Leg, tries: int = 1) -> bool:
        """Plays a leg in its room, and goes on trying if that has no effect. Returns whether it has had it."""
        if leg.command is None:
            return True
        moves, remedies, remedy = leg.target != leg.room, Counter[str](), None
        outcomes = [feature(Kind.WAY, leg.room, leg.target)] if moves else sorted(leg.wanted - self.features)
        for attempt in range(tries):
            if (command := self._like(leg, searches=remedy != "wait")) is not None:
                self.play(command, leg.wanted)
                self._effort = self._effort if moves else (leg.room, command)
                if self.sight.room == leg.target and (moves or leg.wanted <= self.features):
                    return True
            if not attempt:
                at = self.at - (command is not None)
                self.record.failures.setdefault(at, []).extend((outcome, leg.command) for outcome in outcomes)
            if not outcomes:
                return True
            if self.is_over or self.sight.room != leg.room or attempt == tries - 1:
                break
            if command is None:
                if remedy != "wait" or not self.senses.can_preview:
                    remedy = self._remedy(leg, outcomes, remedies)
                if remedy is None:
                    break
                remedies[remedy] += 1
                self.play(remedy)
                if self.is_over or self.sight.room != leg.room:
                    break
        if moves:
            self.closed.add((leg.room, leg.command))
        return False

    def _like(self, leg: Leg, searches: bool) -> str | None:
        """The leg's command if it can be played here, or another with its effect."""
        assert leg.command is not None
        is_rewarded = bool(rewards(leg.wanted or leg.gained))

        def likeness(command: str) -> tuple[int, int]:
            if (effect := self.effect(command)) is None or effect.room != leg.target:
                return 0, 0
            hits = len((leg.wanted or leg.gained).intersection(effect.gained)) + (is_rewarded and effect.reward > 0)
            if effect.ends and not (is_rewarded and effect.reward > 0):
                return 0, 0
            return hits + (leg.target != leg.room), -len(leg.gained.symmetric_difference(effect.gained))

        # A preview shows that the command has its effect, for a hundredth of the time that the valid commands take.
        is_previewed = self.senses.can_preview and not self.plan.is_strict
        if is_previewed and (likeness(leg.command)[0] or leg.command == "wait"):
            return leg.command
        if is_previewed and not searches:
            return None
        if leg.command in (offered := self.senses.commands()):
            return None if is_previewed and (effect := self.effect(leg.command)) and effect.ends else leg.command
        words = set(leg.command.split()).difference(FILLER)
        similar = [command for command in offered if " " not in command or words.intersection(command.split())]
        best = max(offered if self.plan.is_strict else similar, key=likeness, default=None)
        return best if best is not None and likeness(best)[0] else None

    def _remedy(self, leg: Leg, outcomes: list[int], used: Counter[str]) -> str | None:
        """For a leg that cannot be played: meet a precondition, free a hand, go on with the last effort, or wait."""
        offered, model = self.senses.commands(), self.model
        missing = {packed for outcome in outcomes for packed in model.preconditions.get(outcome, ())} - self.features
        effects = model.effects.get(leg.room, {})
        fresh = [command for command in offered if not used[command]]
        if meeting := [name for name in fresh if name in effects and missing.intersection(effects[name].gained)]:
            return meeting[0]
        if carried(leg.wanted) and not missing and used.total() < _MOST_DROPS:
            drops = ((name, self.effect(name)) for name in fresh if name.startswith("drop ") and name != "drop all")
            if spare := [name for name, effect in drops if not (effect and self._wanted.intersection(effect.lost))]:
                return self.random.choice(spare)
        if self._effort and self._effort[0] == leg.room and self._effort[1] in offered:
            return self._effort[1]
        return "wait" if "wait" in offered and len(missing) < 2 else None

    def _reward(self, command: str, after: Sight) -> int:
        return feature(Kind.REWARD, after.room, code(command) if after.room == self.sight.room else 0)

    def _arrive(self, command: str, sight: Sight, before: Features) -> Step:
        record, model = self.record, self.model
        self.sight, self.features, news = sight, sight.features | self._rewards, 0
        if not sight.ends:
            for strength, signs in enumerate(self.senses.signs(), start=1):
                if fresh := signs - model.signs - record.signs:
                    record.signs |= fresh
                    news = strength
        if sight.room not in model.titles:
            record.titles.setdefault(sight.room, self.senses.title().strip().partition("\n")[0][:40])
        gained, lost = (tuple(sorted(features)) for features in (self.features - before, before - self.features))
        record.steps.append(step := Step(command, sight.room, sight.score, sight.ends, gained, lost, news))
        record.halted = sight.halted
        return step
