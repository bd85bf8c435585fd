"""Maps of the rooms that runs of `explore` found."""

import os
import textwrap
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import count, product

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from abstract_play.games.machine.grammar import WAYS
from abstract_play.runs.folder import RunFolder
from abstract_play.studies.formats import shown
from abstract_play.support.errors import UserError

Place = tuple[int, int]
Way = tuple[int, int, str]  # from a room, to a room, by a command

_COMPASS = {
    f"{north}{east}": (x, y)
    for (north, y), (east, x) in product([("north", 1), ("", 0), ("south", -1)], [("east", 1), ("", 0), ("west", -1)])
    if north or east
}
_SLANTS = {"up": (1, 1), "down": (-1, -1)}
_MOST_ROOMS, _LONGEST_LINE = 1000, 3


def room_maps(runs: Iterable[str | os.PathLike[str]]) -> Iterator[Figure]:
    """A figure for each of these run folders that has a map."""
    for folder in map(RunFolder, runs):
        if (file := folder.path / "map.json").exists():
            stored, description = folder.read(file.name), folder.description()
            title = f"{description['game']}, seed {description['settings'].get('seed')}"
            try:
                yield draw_map(title, dict(stored["rooms"][:_MOST_ROOMS]), stored["ways"])
            except (LookupError, TypeError, ValueError):
                raise UserError(f"{file} is damaged: it is not a list of rooms and ways.") from None


def lay_out(rooms: Sequence[int], ways: Sequence[Way]) -> dict[int, Place]:
    """Puts each room in the direction that first led to it, or on the nearest free place."""
    places: dict[int, Place] = {}
    for room in rooms:
        arrivals = [(places[origin], way) for origin, target, way in ways if target == room and origin in places]
        (x, y), way = min(arrivals, key=lambda pair: pair[1] not in _COMPASS, default=((0, 0), ""))
        right, up = (_COMPASS | _SLANTS).get(way, (0, 0))
        taken = set(places.values())
        rings = (product(range(-reach, reach + 1), repeat=2) for reach in count())
        for ring in rings:
            if free := [spot for dx, dy in ring if (spot := (x + right + dx, y + up + dy)) not in taken]:
                places[room] = min(free, key=lambda spot: abs(spot[0] - x - 2 * right) + abs(spot[1] - y - 2 * up))
                break
    return places


def is_clear(start: Place, end: Place, taken: Container[Place]) -> bool:
    """Whether a line between two places is short, and passes no other room, which it would seem to join."""
    if max(np.abs(np.subtract(start, end))) > _LONGEST_LINE:
        return False
    points = np.linspace(start, end, 60)
    crossed = {*map(tuple, points.round()[np.abs(points - points.round()).max(axis=1) < 0.45].astype(int).tolist())}
    return not any(place in taken for place in crossed - {start, end})


def draw_map(title: str, titles: dict[int, str], ways: Sequence[Way]) -> Figure:
    """Draws rooms, by their numbers and titles, and the passages that were walked between them.

    Only a direction counts: lighting a lamp also changes what the room seems to be.
    """
    places, numbers = lay_out(list(titles), ways), {room: number for number, room in enumerate(titles, start=1)}
    xs, ys = zip(*(places.values() or [(0, 0)]), strict=True)
    size = 1.2 * (max(xs) - min(xs) + 1), 0.8 * (max(ys) - min(ys) + 1) + 0.6
    figure = Figure(figsize=(min(max(size[0], 7), 60), min(size[1], 60)), layout="constrained")
    axes = figure.add_subplot(xlim=(min(xs) - 0.6, max(xs) + 0.6), ylim=(min(ys) - 0.6, max(ys) + 0.6))
    taken, far, lines = set(places.values()), defaultdict[int, list[int]](list), []
    for origin, target, way in ways:
        if way in WAYS and origin in places and target in places:
            if is_clear(places[origin], places[target], taken):
                lines.append((places[origin], places[target]))
            else:
                far[origin].append(numbers[target])
    axes.add_collection(LineCollection(lines, colors="0.5", linewidths=0.8), autolim=False)
    for room, place in places.items():
        box = {"boxstyle": "round", "facecolor": "white" if numbers[room] > 1 else "gold", "edgecolor": "0.3"}
        label = textwrap.fill(f"{numbers[room]} {shown(titles[room])}", 16, max_lines=2, placeholder="…")
        if room in far:
            label += "\n" + textwrap.shorten(f"→ {' '.join(map(str, sorted(far[room])))}", 16, placeholder="…")
        axes.text(*place, label, ha="center", va="center", fontsize=7, bbox=box, parse_math=False)
    legend = "The start is gold. Lines are passages that were walked, and → names rooms that are too far for a line."
    axes.set_title(f"{shown(title)}: {len(places)} rooms\n{legend}", fontsize="small", parse_math=False)
    axes.set_axis_off()
    return figure
