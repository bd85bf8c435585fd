"""Stands in for the clips' own frames: pairs each description with frames that it fits. It does not import JAX."""

import math
import re
from itertools import groupby

import numpy as np

from abstract_play.hints.clips import Clips
from abstract_play.hints.console import DOWN, LEFT, RIGHT, UP, Console
from abstract_play.hints.generator.pairs import SETTLING_FRAMES, Pairs
from abstract_play.hints.goals import JEWEL, ROOM, X, Y
from abstract_play.runs.progress import progress

WALKS = 6  # From each stored state, to states beside it.
MATCHES = 8  # Frames for each description.
HELD_OUT_ROOMS = (0, 3, 4, 8, 9, 10, 15, 16, 17, 18)  # The left of the pyramid, where the validation clips were played.
_DIRECTIONS = {UP: (Y, 1), DOWN: (Y, -1), RIGHT: (X, 1), LEFT: (X, -1)}
_COMMAND_FRAMES = 8  # A direction held this long is a command.
_PROBE_FRAMES, _LEAST_MOVE = 14, 8  # The player covers a pixel a frame.
_LONGEST_WALK = 48
# People's words for each thing, the rooms that always have it, and its codes at the address of the room's jewel or
# other object. The last two are model-labelled, from a screenshot of each room.
_THINGS: list[tuple[str, tuple[int, ...], tuple[int, ...]]] = [
    (r"ladd?er\w*|latter|stairs", (0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 13, 14, 19, 22), ()),
    (r"ropes?|string|pole|stick", (1, 5, 8, 14), ()),
    (r"lasers?|lines?|beams?|rays?|barriers?|force|electric", (0, 7, 12), ()),
    (r"bridge", (10, 18, 20, 22), ()),
    (r"skulls?|skeleton", (1, 5, 18), (5,)),
    (r"snakes?", (), (8,)),
    (r"spiders?|bug|crab|insect", (), (10,)),
    (r"keys?", (), (4,)),
    (r"coins?|gem|jewel|gold", (), (1,)),
    (r"sword|knife", (), (2,)),
]


def matched_pairs(clips: Clips, starts: tuple[bytes, ...], visible: bool) -> Pairs:
    """A description fits a state if the room has every thing that it names, and its clip's first command is open.

    Validation descriptions go with the held-out rooms, and training descriptions with the others.
    """
    console, random, seen = Console(), np.random.default_rng(0), list[tuple]()
    with progress("finding frames", len(starts), math.inf, visible) as report:
        for done, start in enumerate(starts):
            seen += filter(None, (_after_a_walk(console, start, random) for _ in range(WALKS)))
            report(done + 1, ())
    frames, rooms, offered = map(np.array, zip(*seen, strict=True))
    links = []
    for validation in (False, True):
        on_this_side = np.isin(rooms, HELD_OUT_ROOMS) == validation
        for row in clips.split(validation):
            needed = needs(clips.descriptions[row], clips.actions[clips.described[row]].tolist())
            fitting = np.flatnonzero(on_this_side & offered[:, needed].all(axis=1))
            links += [(frame, row) for frame in random.permutation(fitting)[:MATCHES]]
    return Pairs(frames, np.array(links).reshape(-1, 2))


def needs(description: str, actions: list[int]) -> np.ndarray:
    """Which of the things a description names, then which of the directions is its clip's first command."""
    held = (action for action, frames in groupby(actions) if len(list(frames)) >= _COMMAND_FRAMES)
    first = next((action for action in held if action in _DIRECTIONS), None)
    named = [bool(re.search(rf"\b(?:{words})\b", description)) for words, _, _ in _THINGS]
    return np.array(named + [direction == first for direction in _DIRECTIONS])


def offers(console: Console) -> np.ndarray:
    """Which of the things the room has, then in which of the directions the player can go and live."""
    ale = console.ale
    here, ram, lives = ale.cloneState(), ale.getRAM().astype(int), ale.lives()
    found = [ram[ROOM] in rooms or ram[JEWEL] in objects for _, rooms, objects in _THINGS]
    for direction, (address, sign) in _DIRECTIONS.items():
        console.play([direction] * _PROBE_FRAMES)
        change = ale.getRAM() - ram
        is_on_course = sign * change[address] >= _LEAST_MOVE and abs(change[X + Y - address]) < _LEAST_MOVE
        found.append(ale.lives() >= lives and (is_on_course or change[ROOM] != 0))
        ale.restoreState(here)
    return np.array(found)


def _after_a_walk(console: Console, start: bytes, random: np.random.Generator) -> tuple | None:
    """The frame, the room and what it offers, unless the player is dead or cannot move. The walk takes an open way."""
    console.start(start, SETTLING_FRAMES)
    lives, place = console.ale.lives(), console.ale.getRAM()[[X, Y]]
    for direction in random.permutation(list(_DIRECTIONS)).tolist():
        console.play([direction] * 2)
        if (console.ale.getRAM()[[X, Y]] != place).any():
            break
    console.play([direction] * random.integers(_LONGEST_WALK))
    if console.ale.lives() < lives:
        return None
    frame, room, offered = console.frame(), console.ale.getRAM()[ROOM], offers(console)
    return (frame, room, offered) if offered[len(_THINGS) :].any() else None
