"""Gives H its examples: frames, each with a clip that could start there. It does not import JAX."""

import math
import re
import zipfile
import zlib
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from abstract_play.hints import data
from abstract_play.hints.clips import FRAMES_BETWEEN_CLIPS, Clips
from abstract_play.hints.console import DOWN, LEFT, RIGHT, SCREEN, UP, Console, shrink
from abstract_play.hints.goals import ROOM, X, Y
from abstract_play.runs.progress import progress
from abstract_play.support.errors import UserError

ARCHIVE = "atari-lang.zip"
TRIES = 6  # States from which each clip is replayed.
SETTLING_FRAMES = 2
HELD_OUT = 5  # Validation clips are replayed from every fifth state, and training clips from the others.
_DIRECTIONS = {UP: (Y, 1), DOWN: (Y, -1), RIGHT: (X, 1), LEFT: (X, -1)}
_COMMAND_FRAMES = 8  # A direction held this long is a command.
_FRAME_NAME = re.compile(r"(?:^|/)(\d{1,9})/(\d{1,9})\.(?:png|jpe?g)$", re.IGNORECASE)
_MOST_PIXELS = 2**22


class Pairs(NamedTuple):
    """Frames, and the clips that each could be the start of."""

    frames: np.ndarray  # [F, 84, 84]
    links: np.ndarray  # [P, 2] The index of a frame, and that of a clip.


def find_frames(named: Path | None) -> Path | None:
    """The authors' frames, if the user has them."""
    if named is not None:
        if not named.expanduser().exists():
            raise UserError(f"There is no archive or folder of frames at {named}.")
        return named.expanduser().resolve()
    folder = data.user_folder()
    found = [path for path in folder.iterdir() if path.name.lower() in (ARCHIVE, Path(ARCHIVE).stem)] if folder else []
    return min(found).resolve() if found else None


def original_pairs(clips: Clips, source: Path) -> Pairs:
    """Each clip's first frame, from a zip archive or a folder that holds VIDEO/FRAME.png."""
    from PIL import Image

    remedy = f"Fetch the authors' {ARCHIVE} again, or remove it to use replayed clips."
    with ExitStack() as cleanup:
        try:
            archive = None if source.is_dir() else cleanup.enter_context(zipfile.ZipFile(source))
            names = archive.namelist() if archive else map(str, source.rglob("*"))
            found = {(int(match[1]), int(match[2])): match.string for match in map(_FRAME_NAME.search, names) if match}
            frames = []
            for video, clip in clips.ids:
                name = found.get((video, clip * FRAMES_BETWEEN_CLIPS))
                if name is None:
                    raise ValueError(f"it lacks {video}/{clip * FRAMES_BETWEEN_CLIPS}.png")
                with archive.open(name) if archive else open(name, "rb") as file, Image.open(file) as image:
                    if image.width * image.height > _MOST_PIXELS:
                        raise ValueError(f"{name} is far larger than the game's screen")
                    frames.append(shrink(np.asarray(image.convert("L").resize(SCREEN[::-1]))))
        except (OSError, ValueError, zipfile.BadZipFile, zlib.error, Image.DecompressionBombError) as error:
            raise UserError(f"Could not read the frames in {source}: {error}. {remedy}") from None
    return Pairs(np.array(frames), np.indices((len(frames), 2))[0])


def replayed_pairs(clips: Clips, starts: tuple[bytes, ...], visible: bool) -> Pairs:
    """Replays clips from stored states, and keeps those in which the player survives and moves as commanded."""
    console, random = Console(), np.random.default_rng(0)
    tries = []
    for validation in (False, True):
        states = [index for index in range(len(starts)) if (index % HELD_OUT == 0) == validation]
        for clip in np.unique(clips.described[clips.split(validation)]):
            tries += [(state, clip) for state in random.permutation(states)[:TRIES]]
    links = []
    with progress("replaying clips", len(tries), math.inf, visible) as report:
        for done, (state, clip) in enumerate(tries):
            if follows(console, starts[state], clips.actions[clip].tolist()):
                links.append((state, clip))
            report(done + 1, ())
    return Pairs(first_frames(console, starts), np.array(links).reshape(-1, 2))


def first_frames(console: Console, starts: tuple[bytes, ...]) -> np.ndarray:
    """The frame [B, 84, 84] that each start state shows."""
    frames = []
    for start in starts:
        console.start(start, SETTLING_FRAMES)
        frames.append(console.frame())
    return np.array(frames)


def follows(console: Console, start: bytes, actions: list[int]) -> bool:
    """Whether the clip has a command, each of which moves the player that way or to another room, and costs no life."""
    stretches = [(action, len(list(frames))) for action, frames in groupby(actions)]
    commands = [action in _DIRECTIONS and frames >= _COMMAND_FRAMES for action, frames in stretches]
    if not any(commands):
        return False
    console.start(start, SETTLING_FRAMES)
    ale = console.ale
    lives = ale.lives()
    for (action, frames), is_command in zip(stretches, commands, strict=True):
        before = ale.getRAM().astype(int)
        console.play([action] * frames)
        if ale.lives() < lives or ale.game_over():
            return False
        if is_command:
            (address, sign), change = _DIRECTIONS[action], ale.getRAM() - before
            if sign * change[address] <= 0 and not change[ROOM]:
                return False
    return True
