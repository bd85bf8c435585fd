"""Turns the explorer's objects into arrays and JSON values for a checkpoint, and back. Only these classes are built."""

from collections import Counter
from typing import Any

import numpy as np

from abstract_play.explore.archive import Cell
from abstract_play.explore.plans import Leg, Plan
from abstract_play.explore.trajectories import Step, Trajectory
from abstract_play.explore.world_model import Effect

_RECORDS: dict[str, Any] = {kind.__name__: kind for kind in (Effect, Leg, Plan, Step)}
_GROUPS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}
_MAPS: dict[str, Any] = {"dict": dict, "Counter": Counter}
_PLAIN = (int, float, str, bool, type(None))


def stored(parts: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Objects' attributes, by name. A container becomes a list that begins with its class's name."""
    numbers: dict[Trajectory, int] = {}
    tree: list[list] = []

    def number_of(trajectory: Trajectory | None) -> int:
        new: list[Trajectory] = []
        while (prefix := new[-1].before if new else trajectory) is not None and prefix not in numbers:
            new.append(prefix)
        for prefix in reversed(new):
            numbers[prefix] = len(tree)
            tree.append([numbers[prefix.before] if prefix.before else -1, prefix.game_seed, *prefix.step])
        return -1 if trajectory is None else numbers[trajectory]

    def plain(value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, Trajectory):
            return ["Trajectory", number_of(value)]
        if isinstance(value, Cell):
            return ["Cell", plain(value.trajectory), value.merit, value.picks]
        if isinstance(value, set | frozenset):
            return [type(value).__name__, *map(plain, sorted(value))]
        return [type(value).__name__, *map(plain, value.items() if isinstance(value, dict) else value)]

    def array(value: np.ndarray) -> Any:
        if value.dtype != object:
            return value.copy()
        found, places = np.full(value.shape, -1, np.int32), value.astype(bool)
        found[places] = [*map(number_of, value[places])]
        return {"trajectories": found}

    return {
        part: {name: array(value) if isinstance(value, np.ndarray) else plain(value) for name, value in values.items()}
        for part, values in parts.items()
    } | {"tree": tree}


def restored(state: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The inverse of `stored`."""
    trajectories: list[Any] = []
    for before, game_seed, command, room, score, ends, gained, lost, news in state["tree"]:
        step = Step(command, room, score, ends, tuple(gained), tuple(lost), news)
        trajectories.append(trajectories[before].then(step) if before >= 0 else Trajectory(game_seed, step))

    def built(value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, dict):
            return np.array([*trajectories, None])[value["trajectories"]]
        if not isinstance(value, list):
            return np.array(value)
        kind, *items = value
        if kind == "Trajectory":
            return trajectories[items[0]]
        if kind in _GROUPS:
            return _GROUPS[kind](map(built, items))
        if kind in _MAPS:
            return _MAPS[kind](dict(map(built, items)))
        return (Cell if kind == "Cell" else _RECORDS[kind])(*map(built, items))

    return {part: {name: built(value) for name, value in state[part].items()} for part in state.keys() - {"tree"}}
