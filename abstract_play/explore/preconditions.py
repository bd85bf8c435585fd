"""Learns what must hold to gain a feature or to take a way, from the times that it worked and that it failed."""

from collections.abc import Set

from abstract_play.explore.features import Features

_LIKELY = 0.3  # The blame from which a feature is taken to be a precondition.
_FIRST_SUSPICION = 0.1


class Preconditions:
    """A precondition has held at every success, and was missing at a failure. What has never failed needs nothing."""

    def __init__(self) -> None:
        self.always_held: dict[int, Features] = {}  # By outcome: a feature gained, or a way.
        self.blame: dict[int, dict[int, float]] = {}  # By outcome and feature: its share of the failures.

    def succeeded(self, outcome: int, features: Set[int]) -> bool:
        """Takes in that a state with these features led to `outcome`. Returns whether that may clear a suspect."""
        if (held := self.always_held.get(outcome)) is None:
            self.always_held[outcome] = frozenset(features)
        elif not held <= features:
            self.always_held[outcome] = held & features
            if blame := self.blame.get(outcome):
                self.blame[outcome] = {suspect: share for suspect, share in blame.items() if suspect in features}
                return True
        return False

    def failed(self, outcome: int, features: Set[int]) -> bool:
        """Shares one failure among the missing features, most to those blamed before. False if none is missing."""
        if not (missing := sorted(self.always_held.get(outcome, frozenset()) - features)):
            return False
        blame = self.blame.setdefault(outcome, {})
        odds = {suspect: blame.get(suspect, 0) + _FIRST_SUSPICION for suspect in missing}
        total = sum(odds.values())
        blame |= {suspect: blame.get(suspect, 0) + share / total for suspect, share in odds.items()}
        return True

    def likely(self, outcome: int) -> Features:
        """The features that an outcome probably needs."""
        return frozenset(suspect for suspect, share in self.blame.get(outcome, {}).items() if share >= _LIKELY)
