"""The unit in which commands are planned, tried and remembered."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

from abstract_play.games.actions.scene import Thing

ALL = Thing("all", False, "all", "all", "all", "all", False)
# A pattern that has worked on this many things, or in this many rooms, is expected of the others too.
COMMON_AFTER = 3


class Group(NamedTuple):
    """The commands about one thing, one pair of things, or none. A pattern is a command with `{}` for each thing."""

    subject: str  # its memory entry lists the patterns that have ever worked on these things
    things: tuple[Thing, ...]
    context: str  # situations with one context are expected to have the same working patterns
    usual: Sequence[str]  # the patterns to try in each new context
    sweep: Sequence[str] = ()  # more to try now, as something is seen for the first time


def digest(parts: Iterable[str]) -> str:
    """A short checksum of some strings, for a key of the memory."""
    return f"{crc32(' '.join(parts).encode()):x}"
