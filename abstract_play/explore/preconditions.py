"""Learns what must hold to gain a feature or to take a way, from the times that it worked and that it failed."""

from abstract_play.explore.feature_table import FeatureTable
from abstract_play.explore.features import Features

_LIKELY = 0.3  # The blame from which a feature that every success had is taken to be a precondition.
_CHANCE = -1  # The suspect for failures that no feature explains.
_FIRST_SUSPICION, _LEAST_SUSPICION = 0.1, 0.01  # Of a feature of weight 1 that every success had, and of any suspect.
_FORGIVING, _FORGOTTEN = 0.7, 0.005  # A success without a suspect scales its blame, and below the second it is cleared.


class Preconditions:
    """What has never failed needs nothing. A failure is blamed on what the latest success had and it lacked.

    A success without a suspect does not clear it at once: a dark room needs the lamp, or else the torch.
    """

    def __init__(self) -> None:
        # By outcome, which is a way or a feature's gain in a room.
        self.latest: dict[int, Features] = {}
        self.always_held: dict[int, Features] = {}
        self.blame: dict[int, dict[int, float]] = {}  # Each suspect's share of the failures.

    def succeeded(self, outcome: int, features: Features) -> bool:
        """Takes in that a state with these features led to `outcome`. Returns whether that changes any blame."""
        self.latest[outcome] = features
        if not (held := self.always_held.setdefault(outcome, features)) <= features:
            self.always_held[outcome] = held & features
        blame = self.blame.get(outcome, {})
        absent = blame.keys() - features - {_CHANCE}
        for suspect in absent:
            blame[suspect] *= _FORGIVING
            if blame[suspect] < _FORGOTTEN:
                del blame[suspect]
        return bool(absent)

    def failed(self, outcome: int, features: Features, table: FeatureTable) -> bool:
        """Shares a failure among the suspects, most to those blamed before. False if it had all that always held."""
        held, blame = self.always_held.get(outcome, frozenset()), self.blame.setdefault(outcome, {})
        odds = {_CHANCE: blame.get(_CHANCE, 0) + _LEAST_SUSPICION}
        for suspect in sorted(self.latest.get(outcome, frozenset()) - features):
            prior = _LEAST_SUSPICION + _FIRST_SUSPICION * float(table.weight(suspect))
            odds[suspect] = blame.get(suspect, 0) + prior * (1 if suspect in held else _FIRST_SUSPICION)
        total = sum(odds.values())
        blame |= {suspect: blame.get(suspect, 0) + share / total for suspect, share in odds.items()}
        return not held <= features

    def likely(self, outcome: int) -> Features:
        """The features that an outcome probably cannot do without."""
        blame = self.blame.get(outcome, {})
        return frozenset(need for need in self.always_held.get(outcome, ()) if blame.get(need, 0) >= _LIKELY)
