"""Senses under the paper's protocol: cell features from the three texts, and from what the episode has done."""

import re
from collections.abc import Sequence, Set
from functools import lru_cache
from itertools import count

from abstract_play.explore.features import TITLE_SHIFT, Features, Kind, code, feature, kind_of, parts_of
from abstract_play.explore.paper_game import PaperGame
from abstract_play.explore.senses import Sight
from abstract_play.games.machine.game import first_line
from abstract_play.games.machine.grammar import WAYS

_SENTENCE = re.compile(r"[^\s.!?][^.!?\n]*")
_LISTED = re.compile(r"^ +(\S.*)", re.MULTILINE)
_IN_PROSE = re.compile(r"\b(?:an?|the|some|your) (?:(?! and )[^,.\n])+")
_DIGITS = str.maketrans("", "", "0123456789")


_BEARINGS = 256  # A room's number ends in its bearing: 16 steps east by 16 north, from where its namesakes began.


@lru_cache(4096)
def room_of(look: str) -> int:
    """A room goes by its title and its first sentence. Later ones tell what is there now."""
    title, *rest = _SENTENCE.findall(look.strip().partition("\n\n")[0].translate(_DIGITS)) or [""]
    return (code(title) >> TITLE_SHIFT | 1) << TITLE_SHIFT | code("".join(rest[:1])) % 256 * _BEARINGS


def _stride(command: str) -> int:
    """How a move changes the bearing."""
    strides = {"north": 16, "south": -16, "east": 1, "west": -1, "up": 85, "down": -85}
    return sum(stride for way, stride in strides.items() if way in command) if command in WAYS else 0


@lru_cache(4096)
def things_in(inventory: str) -> Features:
    """A feature for each thing listed, and one more for its condition, as in "a lamp (providing light)"."""
    names = _LISTED.findall(inventory) or _IN_PROSE.findall(inventory.lstrip().partition("\n")[0])
    parts = (name.lower().translate(_DIGITS).partition(" (") for name in names)
    return frozenset(
        feature(Kind.CARRIED, code(name), detail) for name, _, condition in parts for detail in (0, code(condition))
    )


@lru_cache(4096)
def _sentences(text: str) -> frozenset[int]:
    return frozenset(map(code, _SENTENCE.findall(text.translate(_DIGITS))))


class TextSenses:
    """The texts hide most of the world, so each command that has been played without leaving a room is a feature."""

    can_preview = False

    def __init__(self, game: PaperGame) -> None:
        self._game = game

    def return_to(self, game_seed: int, commands: Sequence[str], features: Features, variables: Set[int]) -> Sight:
        """Plays the commands from the start."""
        self._shown = self._game.reset(game_seed, commands)
        self._done = frozenset(packed for packed in features if kind_of(packed) == Kind.DONE)
        rooms = (subject for kind, subject, _ in map(parts_of, features) if kind == Kind.ROOM)
        self._room = next(rooms, room_of(self._shown.look))
        return self._sight()

    def commands(self) -> tuple[str, ...]:
        """The valid commands."""
        return self._game.valid_actions()

    def texts(self) -> dict[str, str]:
        """The three texts."""
        return {"text": self._shown.text, "look": self._shown.look, "inventory": self._shown.inventory}

    def title(self) -> str:
        """The first line of the room's description."""
        return first_line(self._shown.look)

    def signs(self) -> tuple[Set[int], Set[int]]:
        """The reply's sentences. Then the room's, with the valid commands. A direction is new in each room."""
        commands = (code(command) ^ self._room * (" " not in command) for command in self.commands())
        return _sentences(self._shown.text), _sentences(self._shown.look).union(commands)

    def preview(self, command: str) -> None:
        """There is none."""

    def play(self, command: str) -> Sight:
        """Plays a command."""
        room, self._shown = self._room, self._game.step(command)
        self._room = room_of(self._shown.look)
        if self._shown.ended:  # `look` now gets the game's last question.
            self._room = room
        elif room // _BEARINGS == self._room // _BEARINGS:  # In a maze or a desert, dead reckoning tells rooms apart.
            has_moved = self.title() in self._shown.text
            self._room += (room + _stride(command) * has_moved) % _BEARINGS
        if room == self._room:
            times = (feature(Kind.DONE, room, code(f"{command} {number}")) for number in count())
            self._done |= {next(packed for packed in times if packed not in self._done)}
        return self._sight()

    def quiet_changes(self) -> Set[tuple[int, int]]:
        """There are none."""
        return frozenset()

    def _sight(self) -> Sight:
        shown, room = self._shown, self._room
        features = self._done | things_in(shown.inventory) | {feature(Kind.ROOM, room)}
        return Sight(room, shown.score, shown.ended or shown.halted, features, shown.halted)
