"""Things that a user writes outside the package. A run stores their labels, and never their code."""

import re
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from abstract_play.support.errors import UserError
from abstract_play.support.fingerprints import Opaque


class Labelled(str):
    """A setting that is stored as this label. `value` is what it stands for, or None in a stored run's settings."""

    value: Any = None

    def holding(self, value: Any) -> Self:
        """Gives it its value."""
        self.value = value
        return self

    def __eq__(self, other: object) -> bool:
        theirs = getattr(other, "value", None)
        return str.__eq__(self, other) is True and (self.value is None or theirs is None or self.value == theirs)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def label_of(code: Any, name: str, fingerprint: Callable[[Any], str]) -> str:
    """NAME@CHECKSUM. A `checksum` attribute replaces the computed one: with it, the user vouches for the code."""
    try:
        checksum = getattr(code, "checksum", None) or fingerprint(code)
    except (Opaque, RecursionError) as error:
        what = f"a {error}" if isinstance(error, Opaque) else "a value"
        raise UserError(
            f"{name} reads {what} whose changes cannot be noticed. Pass it plain values, or set "
            f'{name}.checksum = "00000001" and change that whenever {name} changes.'
        ) from None
    if not re.fullmatch("[0-9a-f]{8}", str(checksum)):
        raise UserError(f"{name}.checksum must be eight hex digits in lower case, not {checksum!r}")
    return f"{name}@{checksum}"


def defined_at(place: str) -> Any:
    """Runs the file of a `FILE.py:NAME` that the user has typed, and returns that function or class."""
    file, _, name = place.rpartition(":")
    if not (path := Path(file).expanduser()).is_file():
        raise UserError(f"Code of your own is named as FILE.py:NAME, and {place!r} names no file.")
    if not callable(found := runpy.run_path(str(path)).get(name)):
        raise UserError(f"{file} has no function or class {name!r}.")
    return found
