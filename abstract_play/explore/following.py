"""Follows a plan in closed loop: by another route, another wording or another try, where the game takes a new turn."""

from collections import Counter
from itertools import chain

from abstract_play.explore.features import Kind, carried, feature, outcome, parts_of, rewards
from abstract_play.explore.plans import Leg
from abstract_play.explore.rollout import Rollout, names_all
from abstract_play.explore.world_model import Effect
from abstract_play.games.actions.phrases import FILLER

_TRIES, _MOST_FAILURES, _MOST_DETOURS, _MOST_DROPS = 8, 4, 4, 3
_GUESSING = 0.5


class Follower:
    """Plays legs in one rollout, and records those that fail."""

    def __init__(self, rollout: Rollout) -> None:
        self._rollout = rollout
        self.closed: set[tuple[int, str]] = set()  # Ways that have failed, by room and command.
        self._wanted = {packed for leg in rollout.plan.legs for packed in (*leg.wanted, *self._things_for(leg))}
        # Waiting that was in vain stays in the trajectory, and burns the lamp.
        self._most_waits = rollout.random.choice((2, 2, _TRIES)) if rollout.plan.dodges else _TRIES
        self._effort: tuple[int, str] | None = None  # The latest leg that stayed in its room.

    def follow_plan(self) -> None:
        """Follows each leg, until several in a row have failed."""
        rollout, failures = self._rollout, 0
        for command in rollout.plan.script:
            rollout.play(command)
        for number, leg in enumerate(rollout.plan.legs):
            if rollout.is_over or failures >= _MOST_FAILURES:
                break
            if not (leg.wanted and leg.wanted <= rollout.features):
                for thing in sorted(self._things_for(leg) - rollout.features) if rollout.plan.dodges else ():
                    self._fetch(thing)
                failures = 0 if self.travel(leg.room) and self.follow(leg, _TRIES) else failures + 1
                rollout.record.failed_legs += [number] * bool(failures)
        rollout.record.followed = rollout.at

    def travel(self, room: int) -> bool:
        """Walks to a room by the map. Returns whether it arrived."""
        rollout, detours = self._rollout, 0
        while rollout.sight.room != room and not rollout.is_over and detours < _MOST_DETOURS:
            here = rollout.sight.room
            if (route := rollout.model.routes(here, rollout.features, self.closed, room).get(room)) is None:
                return False
            detours += not self.follow(Leg(here, route.command, route.room), _TRIES // 2)
        return rollout.sight.room == room and not rollout.is_over

    def follow(self, leg: Leg, tries: int = 1) -> bool:
        """Plays a leg in its room, and goes on trying if that has no effect. Returns whether it has had it."""
        if leg.command is None:
            return True
        rollout, moves, remedies, remedy = self._rollout, leg.target != leg.room, Counter[str](), None
        outcomes = [outcome(packed, leg.room) for packed in sorted(leg.wanted - rollout.features)]
        outcomes = [feature(Kind.WAY, leg.room, leg.target)] if moves else outcomes
        for attempt in range(tries):
            # While it waits, a preview is enough to tell when the way is clear.
            if (command := self._like(leg, searches=remedy != "wait")) is not None:
                self._itemise(command)
                rollout.play(command)
                self._effort = self._effort if moves else (leg.room, command)
                if rollout.sight.room == leg.target and (moves or leg.wanted <= rollout.features):
                    rollout.record.remedies |= {(leg.room, leg.command): remedy} if remedy else {}
                    return True
            if not attempt:
                at = rollout.at - (command is not None)
                rollout.record.failures.setdefault(at, []).extend((failed, leg.command) for failed in outcomes)
            if not outcomes:
                return True
            if rollout.is_over or rollout.sight.room != leg.room or attempt == tries - 1:
                break
            if command is None:
                if remedy != "wait" or not rollout.senses.can_preview or self._is_unlucky("wait"):
                    remedy = self._remedy(leg, outcomes, remedies)
                if remedy is None or remedies["wait"] >= self._most_waits:
                    break
                remedies[remedy] += 1
                rollout.play(remedy)
                if rollout.is_over or rollout.sight.room != leg.room:
                    break
        if moves:
            self.closed.add((leg.room, leg.command))
        return False

    def _itemise(self, command: str) -> None:
        """Earns one by one the new rewards that a command with `all` would earn at once, so that each gets known."""
        rollout = self._rollout

        def earns(name: str) -> set[int]:
            effect = rollout.effect(name)
            stays = effect and effect.room == rollout.sight.room and not effect.ends
            return rewards(effect.gained) - rollout.model.rewards.keys() if effect and stays else set()

        is_free = rollout.senses.can_preview and rollout.plan.dodges
        while is_free and names_all(command) and rollout.moves + 1 < rollout.plan.max_moves and earns(command):
            singles = (name for name in rollout.senses.commands() if not names_all(name) and earns(name))
            if (single := next(singles, None)) is None:
                return
            rollout.play(single)

    def _things_for(self, leg: Leg) -> set[int]:
        """The things that a leg's goals need, or that its rewards are given for."""
        model = self._rollout.model
        needs = (model.preconditions.get(outcome(packed, leg.room), ()) for packed in leg.wanted)
        marks = (model.rewards[reward][1] for reward in rewards(leg.wanted))
        return carried([*chain(*needs), *(-mark for mark in chain(*marks))])

    def _fetch(self, thing: int) -> None:
        """Goes for a thing that was dropped or stolen, if the features tell in which room it lies."""
        rollout, wanted = self._rollout, frozenset([thing])
        for room in rollout.model.rooms:
            if feature(Kind.HOLDS, room, parts_of(thing)[1]) in rollout.features:
                if self.travel(room):
                    self.follow(Leg(room, "take", room, wanted, wanted), _TRIES // 2)
                return

    def _like(self, leg: Leg, searches: bool) -> str | None:
        """The leg's command if it can be played here, or another with its effect."""
        assert leg.command is not None
        rollout, is_rewarded = self._rollout, bool(rewards(leg.wanted or leg.gained))

        def likeness(command: str) -> tuple[int, int]:
            if (effect := rollout.effect(command)) is None or effect.room != leg.target:
                return 0, 0
            hits = len((leg.wanted or leg.gained).intersection(effect.gained)) + (is_rewarded and effect.reward > 0)
            if effect.ends and not (is_rewarded and effect.reward > 0):
                return 0, 0
            return hits + (leg.target != leg.room), -len(leg.gained.symmetric_difference(effect.gained))

        # A preview shows that the command has its effect, for a hundredth of the time that the valid commands take.
        must_be_offered = rollout.plan.is_strict or (leg.room, leg.command) in rollout.model.doubtful
        is_previewed = rollout.senses.can_preview and not must_be_offered
        if is_previewed and (likeness(leg.command)[0] or leg.command == "wait"):
            return leg.command
        if is_previewed and not searches:
            return None
        is_lead = not leg.gained and leg.target == leg.room  # Nothing is expected of it, so nothing is bad luck.
        if leg.command in (offered := rollout.senses.commands()) and (is_lead or not self._is_unlucky(leg.command)):
            return leg.command
        words = set(leg.command.split()).difference(FILLER)
        similar = [command for command in offered if " " not in command or words.intersection(command.split())]
        best = max(offered if rollout.plan.is_strict else similar, key=likeness, default=None)
        return best if best is not None and likeness(best)[0] else None

    def _remedy(self, leg: Leg, outcomes: list[int], used: Counter[str]) -> str | None:
        """For a leg that cannot be played: what helped before, or meet a precondition, free a hand, persist or wait."""
        rollout, model = self._rollout, self._rollout.model
        offered = rollout.senses.commands()
        missing = {packed for failed in outcomes for packed in model.preconditions.get(failed, ())} - rollout.features
        effects = model.effects.get(leg.room, {})
        fresh = [command for command in offered if not used[command]]
        if (proven := model.remedies.get((leg.room, leg.command or ""))) in fresh and proven != "wait":
            return proven
        for name in fresh if missing else ():
            if (effect := rollout.effect(name)) and effect.room == leg.room and missing.intersection(effect.gained):
                return name
        if carried(leg.wanted) and not carried(missing) and used.total() < _MOST_DROPS:
            drops = ((name, rollout.effect(name)) for name in fresh if name.startswith("drop ") and name != "drop all")
            losses = {name: {*effect.lost} if effect else set() for name, effect in drops}
            useful = self._wanted.union(*model.preconditions.values())
            for kept in (useful, self._wanted):
                if spare := [name for name, lost in losses.items() if kept.isdisjoint(lost)]:
                    return rollout.random.choice(spare)
        if leg.target != leg.room and not used:  # Perhaps a door is to be opened, or a vehicle left.
            ready = [name for name in fresh if name in effects and self._prepares(effects[name])]
            if ready and rollout.random.random() < _GUESSING:
                return rollout.random.choice(ready)
        effort = [self._effort[1]] if self._effort and self._effort[0] == leg.room else []
        waiting = ["wait"] * (len(missing) < 2)
        # In danger, anything is better that lets the dice roll again.
        others = [name for name in offered if " " in name] if "wait" in offered and self._is_unlucky("wait") else []
        return next(
            (name for name in (*effort, *waiting, *others) if name in offered and not self._is_unlucky(name)), None
        )

    def _prepares(self, effect: Effect) -> bool:
        rollout = self._rollout
        changes = {*effect.gained} - rollout.features | {*effect.lost} & rollout.features
        return (
            any(map(rollout.model.is_goal, changes))
            and effect.room == rollout.sight.room
            and not (effect.ends or carried(effect.gained + effect.lost))
        )

    def _is_unlucky(self, command: str) -> bool:
        """Whether a preview shows that a command would end the game or lose a thing."""
        rollout = self._rollout
        effect = rollout.effect(command) if rollout.senses.can_preview and rollout.plan.dodges else None
        return bool(effect and (effect.ends or effect.reward < 0 or carried(effect.lost)))
