"""One episode, from the end of a trajectory on, and its record."""

from collections import Counter
from random import Random

from abstract_play.explore.features import Features, Kind, carried, code, feature, kind_of, rewards
from abstract_play.explore.plans import Demonstration, Plan, Record
from abstract_play.explore.senses import Senses, Sight
from abstract_play.explore.trajectories import Step
from abstract_play.explore.world_model import Effect, WorldModel


def names_all(command: str) -> bool:
    """Whether a command acts on every thing at hand."""
    return "all" in command.split()


class Rollout:
    """Plays moves and records them. Its `features` are those of the senses, and the rewards so far."""

    def __init__(self, senses: Senses, model: WorldModel, plan: Plan) -> None:
        self.senses, self.model, self.plan, self.random = senses, model, plan, Random(plan.seed)
        self.record, self.moves = Record(), len(plan.commands)
        self.tried: Counter[tuple[int, str]] = Counter()
        self._rewards = frozenset(rewards(plan.features))
        self.offered_before: tuple[str, ...] = ()  # The valid commands before the latest step, without previews.
        self._rooms = set(plan.rooms)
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
            gained |= self._earned(command, after).keys() - self._rewards
        return Effect(after.room, after.score - now.score, after.ends, tuple(sorted(gained)), tuple(sorted(lost)))

    def play(self, command: str) -> Step:
        """Plays a command."""
        senses, before = self.senses, self.features
        if self.plan.is_strict:
            self.record.demonstrations.append(Demonstration(senses.texts(), senses.commands(), command))
        self.offered_before = () if senses.can_preview else senses.commands()
        self.tried[self.sight.room, command] += 1
        self.moves += 1
        sight = senses.play(command)
        if sight.score > self.sight.score:
            earned = self._earned(command, sight)
            self.record.rewards = earned | self.record.rewards
            self._rewards |= frozenset(earned)
        return self._arrive(command, sight, before)

    def _earned(self, command: str, after: Sight) -> dict[int, tuple[int, Features]]:
        """The features for a step's reward, each with its size and the changes that it comes with.

        One reward can be had in many wordings and places. A known one of that size that shares a change is the same.
        A command with `all` can earn several at once.
        """
        now, size = self.sight, after.score - self.sight.score
        marks = frozenset(packed for packed in after.features - now.features if kind_of(packed) != Kind.VALUE)
        marks -= {feature(Kind.ROOM, after.room)} if after.room in self._rooms else set()
        marks |= {-packed for packed in carried(now.features - after.features)}
        unearned = {reward: known for reward, known in self.model.rewards.items() if reward not in self._rewards}
        earned = {}
        for reward in sorted(unearned, key=lambda reward: -unearned[reward][0]) if names_all(command) else ():
            part, theirs = unearned[reward]
            if part < size and 2 * len(marks & theirs) > len(theirs):
                earned[reward], size, marks = unearned[reward], size - part, marks - theirs
        own = feature(Kind.REWARD, now.room, code(f"{command} {size}"))
        shared = {
            reward: len(marks & theirs) + (reward == own)
            for reward, (part, theirs) in unearned.items()
            if part == size and reward not in earned
        }
        known = max(shared, key=shared.__getitem__, default=own)
        return earned | {known if shared.get(known) else own: (size, marks)}

    def _arrive(self, command: str, sight: Sight, before: Features) -> Step:
        record, model = self.record, self.model
        self.sight, self.features, news = sight, sight.features | self._rewards, 0
        if not sight.ends:
            for strength, signs in enumerate(self.senses.signs(), start=1):
                if fresh := signs - model.signs - record.signs:
                    record.signs |= fresh
                    news = strength
        if not (sight.ends or sight.room in model.titles or sight.room in record.titles):
            record.titles[sight.room] = self.senses.title()[:40]
        gained, lost = (tuple(sorted(features)) for features in (self.features - before, before - self.features))
        record.steps.append(step := Step(command, sight.room, sight.score, sight.ends, gained, lost, news))
        record.halted = sight.halted
        self._rooms.add(sight.room)
        return step
