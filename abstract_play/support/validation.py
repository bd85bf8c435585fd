"""Checks settings and arguments against their annotations."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_type_hints

from abstract_play.support.errors import UserError

Ranges = Mapping[str, tuple[float, float]]
_annotations: Any = cache(get_type_hints)


def check_fields(settings: Any, ranges: Ranges) -> None:
    """Gives each field of a frozen dataclass the plain type that its annotation allows, or says what would do.

    Numbers are positive and finite, unless they are weights or `ranges` has their least and greatest values.
    """
    annotations = _annotations(type(settings))
    for name in (field.name for field in fields(settings) if annotations[field.name] is not Any):
        object.__setattr__(settings, name, checked(name, getattr(settings, name), annotations[name], ranges))


def checked(name: str, value: Any, annotation: Any, ranges: Ranges) -> Any:
    """`value` as the plain type that `annotation` allows. Anything else is refused, under its `name`."""
    options = [inner for option in get_args(annotation) or [annotation] for inner in get_args(option) or [option]]
    if hasattr(value, "__fspath__"):
        value = str(value)
    elif getattr(value, "size", None) == 1:  # A NumPy scalar, as from a grid of settings.
        value = value.item()
    if isinstance(value, str) and value in options:
        return value
    if isinstance(value, str) and Path in options:
        return Path(value)
    if type(value) is int and abs(value) >= 2**63:
        raise UserError(f"{name} is too large")
    if type(value) is int and float in options:
        value = float(value)
    if type(value) not in options:
        allowed = [getattr(option, "__name__", option) for option in options if option is not type(None)]
        raise UserError(f"{name} must be {' or '.join(allowed)}, not {reprlib.repr(value)}")
    if type(value) in (int, float):
        if not -math.inf < value < math.inf:
            raise UserError(f"{name} must be finite, not {value}")
        if name in ranges or name.endswith("_weight"):
            least, greatest = ranges.get(name, (0, math.inf))
            if not least <= value <= greatest:
                bounds = f"at least {least}" if greatest == math.inf else f"between {least} and {greatest}"
                raise UserError(f"{name} must be {bounds}, not {value}")
        elif value <= 0:
            raise UserError(f"{name} must be above 0, not {value}")
    return value
