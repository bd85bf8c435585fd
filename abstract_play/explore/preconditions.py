"""Learns what must hold to gain a feature or to take a way, from the times that it worked and that it failed."""

from collections.abc import Set

from abstract_play.explore.feature_table import FeatureTable
from abstract_play.explore.features import Features

_LIKELY = 0.3  # The blame from which a feature is taken to be a precondition.
_CHANCE = -1  # The suspect for failures that no feature explains.
_FIRST_SUSPICION, _OF_THE_IGNORED = 0.1, 0.01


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
                self.blame[outcome] = {
                    suspect: share for suspect, share in blame.items() if suspect in features or suspect == _CHANCE
                }
                return True
        return False

    def failed(self, outcome: int, features: Set[int], table: FeatureTable) -> bool:
        """Shares a failure among chance and the missing features, most to those blamed before. False if none is."""
        missing, blame = (
            sorted(self.always_held.get(outcome, frozenset()) - features),
            self.blame.setdefault(outcome, {}),
        )
        priors = {suspect: _OF_THE_IGNORED + _FIRST_SUSPICION * float(table.weight(suspect)) for suspect in missing}
        odds = {
            suspect: blame.get(suspect, 0) + prior for suspect, prior in ({_CHANCE: _OF_THE_IGNORED} | priors).items()
        }
        total = sum(odds.values())
        blame |= {suspect: blame.get(suspect, 0) + share / total for suspect, share in odds.items()}
        return bool(missing)

    def likely(self, outcome: int) -> Features:
        """The features that an outcome probably needs."""
        return frozenset(suspect for suspect, share in self.blame.get(outcome, {}).items() if share >= _LIKELY) - {
            _CHANCE
        }
