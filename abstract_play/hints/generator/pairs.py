"""H's examples from the authors' own frames, and the frames of stored states. It does not import JAX."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from abstract_play.hints import data
from abstract_play.hints.clips import FRAMES_BETWEEN_CLIPS, Clips
from abstract_play.hints.console import SCREEN, Console
from abstract_play.hints.shrinking import shrink
from abstract_play.support.errors import UserError

ARCHIVE = "atari-lang.zip"
SETTLING_FRAMES = 2
_FRAME_NAME = re.compile(r"(?:^|/)(\d{1,9})/(\d{1,9})\.(?:png|jpe?g)$", re.IGNORECASE)
_MOST_PIXELS = 2**22


class Pairs(NamedTuple):
    """Frames, and the descriptions that go with each."""

    frames: np.ndarray  # [F, 84, 84]
    links: np.ndarray  # [P, 2] The index of a frame, and that of a description.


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

    remedy = f"Fetch the authors' {ARCHIVE} again, or remove it to use matched frames."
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
    return Pairs(np.array(frames), np.c_[clips.described, np.arange(len(clips.described))])


def first_frames(console: Console, starts: Sequence[bytes]) -> np.ndarray:
    """The frame [B, 84, 84] that each start state shows."""
    frames = []
    for start in starts:
        console.start(start, SETTLING_FRAMES)
        frames.append(console.frame())
    return np.array(frames)
