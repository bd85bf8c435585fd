"""What a task is, and the 15 goals."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from abstract_play.hints import data
from abstract_play.support.errors import UserError
from abstract_play.support.validation import check_fields, checked

ROOM, X, Y, JEWEL, KEY = 3, 42, 43, 49, 101  # Addresses in RAM.
NEW_GAME = b""  # As a start: the RAM is left as the game sets it.


@dataclass(frozen=True)
class Goal:
    """A place in a room, with any conditions on the game's memory."""

    room: int
    x: int
    y: int
    tolerance: int = 5
    zero: int | None = None  # An address in RAM that must hold zero.
    nonzero: int | None = None  # One that must not.
    on_entry: bool = False  # Whether the step that enters the room may count; see `find_task`.

    def __post_init__(self) -> None:
        byte, address = (0, 255), (0, data.RAM_SIZE - 1)
        check_fields(self, dict(room=(0, 23), x=byte, y=byte, tolerance=byte, zero=address, nonzero=address))
        if self.zero is not None and self.zero == self.nonzero:
            raise UserError("zero and nonzero name the same address, so the goal cannot be reached")

    def __str__(self) -> str:
        tests = [f"room {self.room}", f"within {self.tolerance} of ({self.x}, {self.y})"]
        flags = {"zero": self.zero, "nonzero": self.nonzero}
        return ", ".join(tests + [f"RAM {address} {test}" for test, address in flags.items() if address is not None])

    def is_reached(self, ram: np.ndarray, room_before: int) -> bool:
        """Whether the player is there, after a step that began in `room_before`."""
        return bool(
            ram[ROOM] == self.room
            and (self.on_entry or room_before == self.room)
            and abs(int(ram[X]) - self.x) <= self.tolerance
            and abs(int(ram[Y]) - self.y) <= self.tolerance
            and (self.zero is None or not ram[self.zero])
            and (self.nonzero is None or ram[self.nonzero])
        )


@dataclass(frozen=True)
class Task:
    """Start states, a goal that the agent is not told, and a hint."""

    name: str
    starts: tuple[bytes, ...]  # RAM. Each episode draws one.
    goal: Goal | None  # Without one, only a lost life or the step limit ends an episode.
    hint: str = ""

    @property
    def sha256(self) -> str:
        """A checksum of everything but the name."""
        return hashlib.sha256(json.dumps(self.to_json() | {"name": ""}).encode()).hexdigest()

    def to_json(self) -> dict[str, Any]:
        """The task as JSON values."""
        return asdict(self) | {"starts": [start.hex() for start in self.starts]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Task":
        """The inverse of `to_json`, with checks."""
        starts = tuple(map(bytes.fromhex, saved["starts"]))
        if not starts or {*map(len, starts)} - {len(NEW_GAME), data.RAM_SIZE}:
            raise UserError(f"a start is {data.RAM_SIZE} bytes of RAM")
        name, hint = (checked(key, saved[key], str, {}) for key in ("name", "hint"))
        return cls(name, starts, None if saved["goal"] is None else Goal(**saved["goal"]), hint)


# Each goal's start state, room, x and y, and the address of any flag.
GOALS = {
    1: ("1-2", 0, 27, 235, JEWEL),
    2: ("1-2", 0, 77, 138, None),
    3: ("3", 0, 77, 138, JEWEL),
    4: ("4-5", 4, 77, 137, None),
    5: ("4-5", 4, 21, 235, None),
    6: ("6", 3, 77, 137, None),
    7: ("7-8", 10, 13, 235, JEWEL),
    8: ("7-8", 10, 138, 235, None),
    9: ("9", 10, 138, 235, None),
    10: ("10", 9, 8, 235, None),
    11: ("11-12", 8, 77, 155, None),
    12: ("11-12", 8, 77, 235, None),
    13: ("13", 8, 77, 235, KEY),
    14: ("14", 8, 77, 155, KEY),
    15: ("15", 8, 149, 235, None),
}
