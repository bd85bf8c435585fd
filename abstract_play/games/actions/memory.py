"""What the search for valid actions has learnt about a game, in a form that workers can share and runs can store."""

import re
import sys
from collections.abc import Iterable

MAX_ENTRIES = 1_000_000
# The keys that grow with every combination of things' states, and each save only a few trials: a hunch, the reply to
# `examine`, a word said, and a trial's context, which has a state and then a count. Sweeps' marks save hundreds.
_CHEAP_TO_REDO = re.compile(r"[?x] |said \S+ \d+ \d+$|(?![012] |orders )[^.]*\..* \d+!?$")

# A key, and values to add to its entry or a number to add to its count.
Fact = tuple[str, tuple[str, ...] | int]


class Memory:
    """Entries and counts by key. Between prunings they only grow, so facts from several searches merge.

    What a search writes stays pending until its owner commits it. Searches that share a memory within one step
    of a pool therefore cannot see each other, and their results do not depend on how they are spread over workers.
    """

    def __init__(self) -> None:
        self.entries: dict[str, tuple[str, ...]] = {}
        self.counts: dict[str, int] = {}
        self._pending: list[Fact] = []

    def add(self, key: str, *values: str) -> None:
        """Adds values to an entry, from the next commit on."""
        known = self.entries.get(key)
        if known is None or any(value not in known for value in values):
            self._pending.append((key, values))

    def joined(self, key: str, wider: str) -> tuple[str, ...]:
        """The values of two entries, without repeats."""
        own, more = self.entries.get(key, ()), self.entries.get(wider)
        return tuple(dict.fromkeys(own + more)) if own and more else more or own

    def count(self, key: str) -> None:
        """Adds one to a count, from the next commit on."""
        self._pending.append((key, 1))

    def is_new(self, context: str) -> bool:
        """True until the step in which it is first asked has been committed."""
        if context in self.entries:
            return False
        self._pending.append((context, ()))
        return True

    def vote(self, key: str, value: str, witness: str, needed: int) -> None:
        """Adds a value once `needed` different witnesses have spoken for it."""
        ballot = f"{key} {value}"
        if len({*self.entries.get(ballot, ()), witness}) >= needed:
            self.add(key, value)
        else:
            self.add(ballot, witness)

    def take_pending(self) -> list[Fact]:
        """Removes and returns what has been written since the last call."""
        facts, self._pending = self._pending, []
        return facts

    def commit(self, facts: Iterable[Fact]) -> None:
        """Makes facts part of the memory."""
        entries = self.entries
        for key, values in facts:
            if isinstance(values, int):
                self.counts[key] = self.counts.get(key, 0) + values
            else:
                entries[key] = tuple(dict.fromkeys((*entries.get(key, ()), *map(sys.intern, values))))
        if len(entries) > MAX_ENTRIES:
            # A mark that a context was swept is only true beside what that sweep found, so all is forgotten at once.
            self.clear()

    def clear(self) -> None:
        """Forgets all that has been committed."""
        self.entries.clear()
        self.counts.clear()

    def copy_from(self, other: "Memory") -> None:
        """Replaces the contents by a copy of another's."""
        self.entries, self.counts = dict(other.entries), dict(other.counts)

    def copy(self) -> "Memory":
        """A memory with the same contents."""
        (twin := Memory()).copy_from(self)
        return twin

    def as_facts(self) -> list[Fact]:
        """The contents, for `commit` on an empty memory."""
        return [*self.entries.items(), *self.counts.items()]

    def prune(self, empty: int, labelled: int) -> None:
        """Of the entries that the search can cheaply find again, keeps only the newest so many of each kind.

        An empty one only saves trials. One with labels also holds the offers in its context steady.
        """
        cheap = list(filter(_CHEAP_TO_REDO.match, self.entries))
        with_labels = [key for key in cheap if self.entries[key]]
        for key in [key for key in cheap if not self.entries[key]][:-empty] + with_labels[:-labelled]:
            del self.entries[key]
