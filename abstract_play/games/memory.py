"""What the lookahead has learnt about a game, in a form that workers can share and runs can store."""

import sys
from collections.abc import Iterable

MAX_ENTRIES = 1_000_000

Fact = tuple[str, tuple[str, ...]]  # A key, and values to add to its entry.


class Memory:
    """Entries by key. They only grow, so facts from several processes merge.

    What is written stays pending until the owner commits it. Environments that share a memory within one step of a
    pool therefore cannot see each other, and their results do not depend on how they are spread over workers.
    """

    def __init__(self) -> None:
        self.entries: dict[str, tuple[str, ...]] = {}
        self._pending: list[Fact] = []

    def add(self, key: str, *values: str) -> None:
        """Adds values to an entry, from the next commit on."""
        known = self.entries.get(key)
        if known is None or any(value not in known for value in values):
            self._pending.append((key, values))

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
        for key, values in facts:
            self.entries[key] = tuple(dict.fromkeys((*self.entries.get(key, ()), *map(sys.intern, values))))
        if len(self.entries) > MAX_ENTRIES:
            self.clear()

    def clear(self) -> None:
        """Forgets all that has been committed."""
        self.entries.clear()

    def as_facts(self) -> list[Fact]:
        """The contents, for `commit` on an empty memory."""
        return [*self.entries.items()]
