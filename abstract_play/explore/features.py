"""Cell features: single facts about a state, each packed into an integer."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any
from zlib import crc32

Features = frozenset[int]
WEIGHTY = 0.5  # The least weight of a feature whose first gain is a discovery.
TITLE_SHIFT = 16  # Rooms whose numbers agree above these bits have the same title. Objects' numbers have 0 there.
_BITS = 30
_MASK = (1 << _BITS) - 1


class Kind(IntEnum):
    """What a cell feature says about its subject and detail. Each is an object's number, or the `code` of a text."""

    ROOM = 0  # the player is in this room
    CARRIED = 1  # the player has this thing, perhaps in that condition
    FLIPPED = 2  # this object's attribute is not as it began
    HOLDS = 3  # this object, or 0 for nothing, is the new parent of that one, or with 0 of the player
    VALUE = 4  # this byte of a variable has that value
    DONE = 5  # in this room, that command has been played so many times
    REWARD = 6  # the reward that this room and command first gave has been had
    WAY = 7  # from this room to that one: no state has it, but it has preconditions as the others do


def feature(kind: Kind, subject: Any, detail: Any = 0) -> Any:
    """A cell feature as one integer, or an array of them."""
    return int(kind) << 2 * _BITS | subject << _BITS | detail


def kind_of(packed: Any) -> Any:
    """The `Kind` of a cell feature, or of an array of them."""
    return packed >> 2 * _BITS


def parts_of(packed: int) -> tuple[int, int, int]:
    """The kind, subject and detail of a cell feature."""
    return packed >> 2 * _BITS, packed >> _BITS & _MASK, packed & _MASK


def code(text: str) -> int:
    """A text as a subject or detail."""
    return crc32(text.encode()) & _MASK


def outcome(packed: int, room: int) -> int:
    """The gain of a feature in one room. Elsewhere it may need other things."""
    return packed ^ code(str(room))


def is_seat(packed: int) -> bool:
    """Whether a feature says that the player is in or on a thing, such as a vehicle."""
    kind, _, detail = parts_of(packed)
    return kind == Kind.HOLDS and not detail


def carried(features: Iterable[int]) -> set[int]:
    """Those of these features that are things carried."""
    return {packed for packed in features if packed >> 2 * _BITS == Kind.CARRIED}


def rewards(features: Iterable[int]) -> set[int]:
    """Those of these features that are rewards."""
    return {packed for packed in features if packed >> 2 * _BITS == Kind.REWARD}
