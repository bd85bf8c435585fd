"""Loss terms that a user writes outside the package. A run stores their labels, and never their code."""

import inspect
import re
import runpy
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from abstract_play.skills.fingerprints import Opaque, fingerprint
from abstract_play.support.errors import UserError
from abstract_play.support.validation import checked

_LABEL = re.compile(r"(\w{1,64})@[0-9a-f]{8}")


class ExtraLoss(NamedTuple):
    """A user's loss term."""

    label: str  # Its name and a checksum of its source and all that it reads, so that a change makes a different run.
    weight: float
    function: Callable[[Any], Any] | None  # None in the settings of a stored run.

    @property
    def name(self) -> str:
        """The function's name, under which it is logged."""
        return self.label.partition("@")[0]


def checked_losses(given: Any, taken: Collection[str]) -> tuple[ExtraLoss, ...]:
    """The losses in a mapping from functions, or stored labels, to weights. Those of weight 0 are left out."""
    if isinstance(given, tuple) and all(isinstance(loss, ExtraLoss) for loss in given):
        return given
    if not isinstance(given, Mapping):
        raise UserError("extra_losses must map each function to its weight, as in {smoothness: 0.1}")
    losses: dict[str, ExtraLoss] = {}
    for key, weight in given.items():
        label = _label(key) if inspect.isfunction(key) else key
        if not (isinstance(label, str) and (match := _LABEL.fullmatch(label))):
            raise UserError(f"an extra loss must be a function made by def, not {key}")
        if match[1] in {*taken, *losses}:
            raise UserError(f"there is already a loss named {match[1]}")
        weight = checked(f"{match[1]}_weight", weight, float, {})
        losses[match[1]] = ExtraLoss(label, weight, None if key is label else key)
    return tuple(losses[name] for name in sorted(losses) if losses[name].weight)


def require_functions(losses: tuple[ExtraLoss, ...]) -> None:
    """Refuses losses that lack their function, or whose function is no longer the one that was labelled."""
    for loss in losses:
        if loss.function is None:
            raise UserError(f"A run stores no code: pass the function of {loss.label} in extra_losses.")
        if _label(loss.function) != loss.label:
            raise UserError(
                f"Something that the loss {loss.name} reads has changed since its Config was made. Make the Config "
                "again, or give each variant its own values, through a closure or a default argument."
            )


def function_at(place: str) -> Callable[[Any], Any]:
    """Runs the file of a `FILE.py:FUNCTION` that the user has typed."""
    file, _, name = place.rpartition(":")
    if not (path := Path(file).expanduser()).is_file():
        raise UserError(f"An extra loss is FILE.py:FUNCTION, and {place!r} names no file.")
    if not inspect.isfunction(function := runpy.run_path(str(path)).get(name)):
        raise UserError(f"{file} has no function {name!r}.")
    return function


def _label(function: Any) -> str:
    """A `checksum` attribute replaces the computed one: with it, the user vouches that the function is the same."""
    name = function.__name__
    try:
        checksum = getattr(function, "checksum", None) or fingerprint(function)
    except (Opaque, RecursionError) as error:
        what = f"a {error}" if isinstance(error, Opaque) else "a value"
        raise UserError(
            f"The loss {name} reads {what} whose changes cannot be noticed. Pass it plain values, or set "
            f'{name}.checksum = "00000001" and change that whenever the loss changes.'
        ) from None
    if not re.fullmatch("[0-9a-f]{8}", str(checksum)):
        raise UserError(f"{name}.checksum must be eight hex digits in lower case, not {checksum!r}")
    return f"{name}@{checksum}"
