"""A moment of an episode, which can be stored as text."""

import json
import zlib
from base64 import b64decode, b64encode
from typing import Any, NamedTuple

from abstract_play.games.machine.game import Game, Turn, View
from abstract_play.games.machine.snapshot import Snapshot
from abstract_play.support.errors import UserError


class GameState(NamedTuple):
    """A moment of an episode. Immutable and picklable."""

    story_sha256: str
    game_seed: int
    moves: int
    view: View
    terminated: bool = False
    halted: bool = False
    won: bool = False
    world: bytes = b""  # `Game.world`
    found: tuple[str, ...] = ()  # An action set, and then the commands that it offers here.

    @classmethod
    def at(cls, game: Game, turn: Turn, game_seed: int, moves: int) -> "GameState":
        """The moment after a turn."""
        view = game.view(turn)
        return cls(game.file.sha256, game_seed, moves, view, turn.ended, False, turn.won, game.world(view))

    @property
    def key(self) -> tuple[str, bytes, bool]:
        """Equal for states of the same world, however many moves led there: a key for a transposition table."""
        return self.story_sha256, self.world or self.view.snapshot.ram, self.is_over

    @property
    def is_over(self) -> bool:
        """Whether the game has ended or the emulator has halted."""
        return self.terminated or self.halted

    def is_of(self, game: Game) -> bool:
        """Whether this is a sound state of that game."""
        return self.story_sha256 == game.file.sha256 and self.view.snapshot.fits(game.story)

    def to_json(self) -> str:
        """Text for `from_json`, which never runs code, as unpickling can."""
        return json.dumps(self, default=lambda data: {"zip": b64encode(zlib.compress(data)).decode()})

    @classmethod
    def from_json(cls, text: str) -> "GameState":
        """The inverse of `to_json`. Any other text is refused."""
        try:
            sha256, seed, moves, (machine, *shown), *flags = json.loads(text, object_hook=_unzipped)
            snapshot = Snapshot(*machine)._replace(random=tuple(machine[-2]))
            state = cls(sha256, seed, moves, View(snapshot, *shown), *flags)
            if _types(state[:-1]) == _STORED_TYPES and isinstance(state.found, list | tuple):
                return state._replace(found=tuple(map(str, state.found)))
        except (ValueError, TypeError, LookupError, RecursionError, zlib.error):
            pass
        raise UserError("That is not the text of a GameState.")


def _unzipped(data: dict[str, str]) -> bytes:
    return zlib.decompressobj().decompress(b64decode(data["zip"]), 2**16)  # No part of a machine is larger.


def _types(value: Any) -> Any:
    return tuple(map(_types, value)) if isinstance(value, tuple) else type(value)


_SNAPSHOT_TYPES = bytes, bytes, int, int, int, int, int, (int, int, int), bytes
_STORED_TYPES = str, int, int, (_SNAPSHOT_TYPES, str, str, str, int, bytes), bool, bool, bool, bytes
