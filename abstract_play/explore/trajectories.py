"""A trajectory from the start of the game, and compact forms of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from abstract_play.games.state import GameState


class StoredState:
    """A state whose RAM is kept as its differences from a shared one, which is about twenty times smaller."""

    __slots__ = ("_base", "_places", "_rest", "_values")

    def __init__(self, state: GameState, base: np.ndarray) -> None:
        ram = np.frombuffer(state.view.snapshot.ram, np.uint8)
        self._base, self._places = base, (ram != base).nonzero()[0].astype(np.uint16)
        self._values, self._rest = ram[self._places], _with_ram(state, b"")

    def restored(self) -> GameState:
        """The state in full."""
        ram = self._base.copy()
        ram[self._places] = self._values
        return _with_ram(self._rest, ram.tobytes())


def _with_ram(state: GameState, ram: bytes) -> GameState:
    return state._replace(found=(), view=state.view._replace(snapshot=state.view.snapshot._replace(ram=ram)))


@dataclass(eq=False, slots=True)
class Trajectory:
    """The commands that lead from the start of the game to a state."""

    game_seed: int
    commands: tuple[str, ...] = ()
    score: int = 0
    ends: bool = False  # the game is over there
    settled: int = 0  # this many of its first commands have been through shortening
    superseded: bool = False  # a shorter form of it has been offered to the archive
    state: StoredState | None = None  # kept only if restoring is allowed, and never in a checkpoint

    @property
    def moves(self) -> int:
        """Its length."""
        return len(self.commands)

    @property
    def rank(self) -> tuple[int, int]:
        """Orders trajectories: a higher score is better, and then a shorter one."""
        return self.score, -self.moves


_COLUMNS = ("game_seed", "score", "ends", "settled", "superseded")


def trajectories_as_arrays(trajectories: Sequence[Trajectory]) -> dict[str, Any]:
    """Trajectories for a checkpoint, with each distinct command stored once."""
    numbers: dict[str, int] = {}
    steps = [
        numbers.setdefault(command, len(numbers)) for trajectory in trajectories for command in trajectory.commands
    ]
    return {
        "commands": list(numbers),
        "steps": np.array(steps, np.int32),
        "lengths": np.array([trajectory.moves for trajectory in trajectories], np.int32),
        **{name: [getattr(trajectory, name) for trajectory in trajectories] for name in _COLUMNS},
    }


def trajectories_from_arrays(stored: dict[str, Any]) -> list[Trajectory]:
    """The inverse of `trajectories_as_arrays`."""
    steps = np.split(np.array(stored["commands"], object)[stored["steps"]], np.cumsum(stored["lengths"]))[:-1]
    return [
        Trajectory(commands=tuple(commands), **{name: stored[name][index] for name in _COLUMNS})
        for index, commands in enumerate(steps)
    ]
