"""The rooms that a run has found, and the commands that lead between them."""

from typing import Any


class RoomMap:
    """Rooms by their object's number, and the first command that led from one to another."""

    def __init__(self) -> None:
        self.titles: dict[int, str] = {}
        self.ways: dict[tuple[int, int], str] = {}

    def note(self, origin: int, command: str | None, room: int, name: str) -> None:
        """Notes that `command` led from `origin` to `room`, whose name is the first line of `name`."""
        self.titles.setdefault(room, name.strip().partition("\n")[0][:40])
        if command is not None and origin != room:
            self.ways.setdefault((origin, room), command)

    def as_json(self) -> dict[str, Any]:
        """The contents of map.json."""
        return {"rooms": list(self.titles.items()), "ways": [[*ends, way] for ends, way in self.ways.items()]}

    def load(self, stored: dict[str, Any]) -> None:
        """Takes up what `as_json` gave."""
        self.titles = dict(stored["rooms"])
        self.ways = {(origin, room): way for origin, room, way in stored["ways"]}
