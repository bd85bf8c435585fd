"""Turns a game's name or path into a checked story file, downloading suite games on first use."""

import difflib
import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from abstract_play.games.machine.story import StoryFile, read_story_bytes
from abstract_play.support.downloads import download, user_cache, writable_cache
from abstract_play.support.errors import UserError

BUNDLED = "lighthouse"
SUITE_URL = (
    "https://raw.githubusercontent.com/BYU-PCCL/z-machine-games/"
    "bfd7544aa1f50549fc327bd4eb3bc8144bfd80ea/jericho-game-suite/"
)
_HERE = Path(__file__).parent


class _SuiteGame(NamedTuple):
    file: str
    sha256: str


SUITE = {
    Path(file).stem: _SuiteGame(file, sha256)
    for sha256, file in map(str.split, (_HERE / "suite.sha256").read_text().splitlines())
}
_SUITE_NAMES = {game.sha256: name for name, game in SUITE.items()}


def stored_path(name: str) -> Path | None:
    """Where a suite game already lies, in `$ABSTRACT_PLAY_GAMES` or else the user's cache. None if in neither."""
    for folder in (os.environ.get("ABSTRACT_PLAY_GAMES"), user_cache() / "games"):
        for path in sorted(Path(folder).expanduser().glob("*")) if folder else ():
            if path.name.lower() == SUITE[name].file:
                return path
    return None


def find_story(game: str | os.PathLike[str] | None = None) -> StoryFile:
    """Resolves `game`: nothing for the bundled game, a story file's path, or a suite name in any letter case."""
    typed = BUNDLED if game is None else os.fspath(game).strip()
    path = Path(os.path.expanduser(typed))
    if os.path.isfile(path):
        return _checked(path)
    if path.name != typed:
        raise UserError(f"There is no story file at {typed!r}.")
    name = (path.stem if path.suffix.lower().startswith(".z") else typed).lower()
    if name == BUNDLED:
        return _checked(_HERE / "bundled" / f"{BUNDLED}.z5")
    if name not in SUITE:
        nearest = difflib.get_close_matches(name, [*SUITE, BUNDLED], n=1, cutoff=0.5)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise UserError(f"Unknown game {typed!r}.{hint} `abstract-play games` lists them.")
    story = _checked(stored_path(name) or _download(SUITE[name]))
    if story.sha256 != SUITE[name].sha256:
        raise UserError(f"{story.path} is not the suite's {name}: its checksum differs. Remove it, or pass its path.")
    return story


def portable_name(story: StoryFile) -> str:
    """What `find_story` needs to find it again: the name of a suite game or the bundled game, or else its path."""
    is_known = story.sha256 == find_story().sha256 or (story.sha256 in _SUITE_NAMES and stored_path(story.name))
    return _SUITE_NAMES.get(story.sha256, BUNDLED) if is_known else str(story.path)


def _checked(path: Path) -> StoryFile:
    sha256 = hashlib.sha256(read_story_bytes(path)).hexdigest()
    return StoryFile(_SUITE_NAMES.get(sha256, path.stem), path.resolve(), sha256)


def _download(game: _SuiteGame) -> Path:
    remedy = "Put it in the folder that $ABSTRACT_PLAY_GAMES names."
    return download(SUITE_URL + game.file, game.sha256, writable_cache() / "games" / game.file, remedy)
