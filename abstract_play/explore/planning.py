"""Plans routes without playing: tells which steps of a trajectory its goals need, and splices in those of others."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from functools import cache
from itertools import pairwise

import numpy as np

from abstract_play.explore.features import Kind, carried, feature, kind_of, outcome, rewards
from abstract_play.explore.plans import Leg
from abstract_play.explore.trajectories import Step
from abstract_play.explore.world_model import WorldModel

_FAR = 30.0  # Moves between rooms that the map does not join.
_NOISES = (0.5, 6.0)  # Moves, on the cost of each place for a leg. The map cannot show every reason against one.


class Planner:
    """Plans by one state of the world model, and of `Preconditions.blame`."""

    def __init__(
        self, model: WorldModel, blame: Mapping[int, Mapping[int, float]], random: np.random.Generator
    ) -> None:
        self._blame, self._random, self._routes = blame, random, cache(model.routes)

    def justified(self, steps: Sequence[Step], goals: Set[int], doubt: float = 0) -> list[Leg]:
        """Each move as a leg, whose `wanted` is what the goals need of it.

        A precondition counts if its blame passes a random threshold, whose mean is `doubt`. That puts it to the test.
        """
        wanted, legs = set(goals), []
        thresholds = defaultdict[int, float](lambda: self._random.exponential(doubt))
        # A feature that was lost and gained again may need either gain: the first cuts a `drop` and its `take`.
        by_first_gain = doubt > 0 and self._random.random() < 0.5
        firsts = {packed: step for step in reversed(steps) for packed in step.gained} if by_first_gain else {}
        for last, step in reversed([*pairwise(steps)]):
            gained = (packed for packed in wanted.intersection(step.gained) if firsts.get(packed, step) is step)
            given = frozenset(packed for packed in gained if kind_of(packed) != Kind.ROOM)
            wanted -= given
            wanted |= carried(step.lost) if rewards(given) else set()
            for aim in (
                *(outcome(packed, last.room) for packed in sorted(given)),
                feature(Kind.WAY, last.room, step.room),
            ):
                wanted.update(need for need, share in self._blame.get(aim, {}).items() if share > thresholds[need])
            legs.append(Leg(last.room, step.command, step.room, frozenset(step.gained), given, step.ends))
        return legs[::-1]

    def spliced(self, legs: Sequence[Leg], opening: Step, recipe: Sequence[Leg], place: int = 0) -> list[Leg]:
        """`legs` with those of a recipe that they lack, in its order from `place` on, each for the least detour."""
        endings = [leg for leg in (*legs, *recipe) if leg.ends]
        legs = [leg for leg in legs if not leg.ends]
        place = min(place, len(legs))
        for new in (leg for leg in recipe if not leg.ends):
            givers = [at for at, leg in enumerate(legs) if new.wanted & (leg.wanted or leg.gained)]
            if new.wanted <= set(opening.gained).union(*(legs[at].gained for at in givers)):
                place = max(place, givers[0] + 1 if givers else 0)
                continue
            origins = [opening.room, *(leg.target for leg in legs)][place:]
            detours = np.array([self._distance(origin, new.room) for origin in origins])
            for at, (origin, leg) in enumerate(zip(origins, legs[place:], strict=False)):
                detours[at] += self._distance(new.target, leg.room) - self._distance(origin, leg.room)
            place += 1 + int(np.argmin(detours + self._random.random(len(detours)) * self._random.choice(_NOISES)))
            legs.insert(place - 1, new)
        return legs + endings[-1:]

    def _distance(self, origin: int, room: int) -> float:
        route = self._routes(origin).get(room)
        return route.cost if route else _FAR
