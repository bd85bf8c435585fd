"""Loss terms that a user writes outside the package. A run stores their labels, and never their code."""

import inspect
import re
import runpy
import zlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from abstract_play.errors import UserError
from abstract_play.runs.settings import checked

_LABEL = re.compile(r"(\w{1,64})@[0-9a-f]{8}")


class ExtraLoss(NamedTuple):
    label: str  # Its name and a checksum of its source, so that an edited loss makes a different run.
    weight: float
    function: Callable[[Any], Any] | None  # None in the settings of a stored run.

    @property
    def name(self) -> str:
        return self.label.partition("@")[0]


def checked_losses(given: Any, taken: Collection[str]) -> tuple[ExtraLoss, ...]:
    """From functions or stored labels, each with its weight. Those of weight 0 are left out."""
    if isinstance(given, tuple) and all(isinstance(own, ExtraLoss) for own in given):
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
    for loss in losses:
        if loss.function is None:
            raise UserError(f"A run stores no code: pass the function of {loss.label} in extra_losses.")


def function_at(place: str) -> Callable[[Any], Any]:
    """Runs the file of a `FILE.py:FUNCTION` that the user has typed."""
    file, _, name = place.rpartition(":")
    if not (path := Path(file).expanduser()).is_file():
        raise UserError(f"An extra loss is FILE.py:FUNCTION, and {place!r} names no file.")
    if not inspect.isfunction(function := runpy.run_path(str(path)).get(name)):
        raise UserError(f"{file} has no function {name!r}.")
    return function


def _label(function: Any) -> str:
    try:
        source = inspect.getsource(function)
    except OSError:  # It was typed at a prompt.
        source = function.__code__.co_code.hex() + repr(list(filter(_is_plain, function.__code__.co_consts)))
    outer = inspect.getclosurevars(function)
    read = [*outer.globals.items(), *outer.nonlocals.items(), *enumerate(function.__defaults__ or ())]
    values = sorted(f"{name}={value!r}" for name, value in read if _is_plain(value))
    return f"{function.__name__}@{zlib.crc32(repr((source.split(), values)).encode()):08x}"


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | str)
