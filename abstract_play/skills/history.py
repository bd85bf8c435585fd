"""What a policy remembers of its own episode, written as text that the network reads."""

from collections import Counter
from collections.abc import Mapping


class History:
    """The last two commands, and how often they have come in a row. That tells apart the rooms of a maze."""

    def __init__(self) -> None:
        self._last = ("", "")
        self._counts: Counter[tuple[str, str]] = Counter()

    def note(self, command: str) -> None:
        self._last = self._last[1], command
        self._counts[self._last] += 1

    def added_to(self, observation: Mapping[str, str]) -> dict[str, str]:
        # At the end of the shortest text, where a GRU forgets least.
        recent = " > ".join([*self._last, str(self._counts[self._last])])
        return {**observation, "inventory": f"{observation['inventory']} > {recent}"}
