"""Loss terms and intrinsic rewards that a user writes: functions of `Features`, each with a weight."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from abstract_play.support.errors import UserError
from abstract_play.support.fingerprints import fingerprint
from abstract_play.support.user_code import label_of
from abstract_play.support.validation import checked

_LABEL = re.compile(r"(\w{1,64})@[0-9a-f]{8}")


class ExtraLoss(NamedTuple):
    """A user's loss term or intrinsic reward."""

    label: str  # Its name and a checksum of its source and all that it reads, so that a change makes a different run.
    weight: float
    function: Callable[[Any], Any] | None  # None in the settings of a stored run.

    @property
    def name(self) -> str:
        """The function's name, under which it is logged."""
        return self.label.partition("@")[0]


def checked_losses(given: Any, taken: Collection[str], setting: str = "extra_losses") -> tuple[ExtraLoss, ...]:
    """The losses in a mapping from functions, or stored labels, to weights. Those of weight 0 are left out."""
    if isinstance(given, tuple) and all(isinstance(loss, ExtraLoss) for loss in given):
        return given
    if not isinstance(given, Mapping):
        raise UserError(f"{setting} must map each function to its weight, as in {{smoothness: 0.1}}")
    losses: dict[str, ExtraLoss] = {}
    for key, weight in given.items():
        label = _label(key) if inspect.isfunction(key) else key
        if not (isinstance(label, str) and (match := _LABEL.fullmatch(label))):
            raise UserError(f"each of {setting} must be a function made by def, not {key}")
        if match[1] in {*taken, *losses}:
            raise UserError(f"there is already a {'loss' if setting == 'extra_losses' else 'reward'} named {match[1]}")
        weight = checked(f"{match[1]}_weight", weight, float, {})
        losses[match[1]] = ExtraLoss(label, weight, None if key is label else key)
    return tuple(losses[name] for name in sorted(losses) if losses[name].weight)


def require_functions(losses: tuple[ExtraLoss, ...], setting: str = "extra_losses") -> None:
    """Refuses losses that lack their function, or whose function is no longer the one that was labelled."""
    for loss in losses:
        if loss.function is None:
            raise UserError(f"A run stores no code: pass the function of {loss.label} in {setting}.")
        if _label(loss.function) != loss.label:
            raise UserError(
                f"Something that {loss.name} reads has changed since its Config was made. Make the Config "
                "again, or give each variant its own values, through a closure or a default argument."
            )


def _label(function: Any) -> str:
    return label_of(function, function.__name__, fingerprint)
