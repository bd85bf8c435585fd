"""Starts an unknown story in another process first, because Frotz ends the process that it fails in."""

import os
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection

from abstract_play.games.catalogue import SUITE, find_story
from abstract_play.games.machine.game import Game
from abstract_play.games.machine.story import StoryFile
from abstract_play.support.errors import UserError
from abstract_play.support.workers import Child

DEADLINE_SECONDS = 30


def playable_story(game: str | os.PathLike[str] | None) -> StoryFile:
    """Finds a story as `find_story` does, and refuses one that crashes the interpreter as it starts."""
    story = find_story(game)
    if story.sha256 not in {find_story().sha256, *(known.sha256 for known in SUITE.values())}:
        _start_elsewhere(story)
    return story


@cache
def _start_elsewhere(story: StoryFile) -> None:
    child = Child(_serve)
    child.post(story)
    has_started = child.reply(DEADLINE_SECONDS)
    child.close()
    if not has_started:
        raise UserError(
            f"Cannot play {story.path}: it crashes the interpreter, or takes {DEADLINE_SECONDS} s to start."
        )


def _serve(connection: Connection) -> None:
    os.dup2(1, 2)  # Frotz's last words would come before the parent's message.
    with suppress(UserError):  # The parent meets the same refusal.
        Game(connection.recv())
    connection.send(True)
