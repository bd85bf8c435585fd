"""What the search for valid actions has learnt about a game, in a form that workers can share and runs can store."""

from collections.abc import Iterable

MAX_ENTRIES = 1_000_000

# A key, and values to add to its entry.
Fact = tuple[str, tuple[str, ...]]


class Memory:
    """Entries only grow, so facts from several searches merge without conflict.

    A search reads `entries` and writes `pending`, and its owner commits. Searches that share a memory within one step
    of a pool therefore cannot see each other, and their results do not depend on how they are spread over workers.
    """

    def __init__(self) -> None:
        self.entries: dict[str, tuple[str, ...]] = {}
        self._pending: list[Fact] = []

    def add(self, key: str, *values: str) -> None:
        known = self.entries.get(key)
        if known is None or any(value not in known for value in values):
            self._pending.append((key, values))

    def take_pending(self) -> list[Fact]:
        facts, self._pending = self._pending, []
        return facts

    def commit(self, facts: Iterable[Fact]) -> None:
        entries = self.entries
        for key, values in facts:
            entries[key] = tuple(dict.fromkeys((*entries.get(key, ()), *values)))
        if len(entries) > MAX_ENTRIES:
            # A mark that a context was swept is only true beside what that sweep found, so all is forgotten at once.
            entries.clear()
