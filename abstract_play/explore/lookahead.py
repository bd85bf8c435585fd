"""Senses with every handicap: cell features from the game's memory, and a one-step lookahead."""

from collections.abc import Sequence, Set
from zlib import crc32

import numpy as np

from abstract_play.explore.features import Features, Kind, feature, kind_of
from abstract_play.explore.senses import Sight
from abstract_play.games.actions.variables import changed_bytes
from abstract_play.games.episode import GameWithSearch
from abstract_play.games.machine.emulator import HALTED_TEXT
from abstract_play.games.machine.game import Turn, View, first_line
from abstract_play.games.machine.grammar import WAYS

_STRIDE, _MOST_STATES = 16, 1024  # States are kept at every so many moves of the latest returns.


class OneStepLookahead:
    """Reads the object tree and the variables, and tries commands on copies of a state."""

    can_preview = True
    # Of the present state, once they have been asked for. The last is a mask of the variables that its search watched.
    _view: View | None
    _commands: tuple[str, ...] | None
    _watched: np.ndarray | None

    def __init__(self, rig: GameWithSearch) -> None:
        self._rig, self._game, game = rig, rig.game, rig.game
        objects = game.objects
        game.prober.start(game.default_seed)
        self._opening = np.frombuffer(game.prober.ram(), np.uint8)
        entries, width = np.arange(objects.start, objects.end).reshape(objects.count, -1), objects.attribute_bytes
        self._attributes, self._parents = entries[:, :width].ravel(), entries[:, objects.parent_columns]  # Addresses.
        self._first_attributes = self._opening[self._attributes]
        self._watched_attributes = game.world_mask[self._attributes]
        self._flips = feature(Kind.FLIPPED, np.arange(1, objects.count + 1)[:, None], np.arange(8 * width)).ravel()
        self._place_values = 256 ** np.arange(self._parents.shape[1])[::-1]
        self._first_parents = self._opening[self._parents] @ self._place_values
        self._movable = game.world_mask[self._parents].any(axis=1)
        self._details = np.arange(1, objects.count + 1)  # Of a `HOLDS` feature, by the object held.
        self._details[self._details == game.rules.player] = 0
        outside = game.world_mask.copy()
        outside[objects.start : objects.end] = 0
        self._marks_of_progress = [at for at in outside.nonzero()[0].tolist() if not self._is_score(at)]
        self._states: dict[tuple[int, tuple[str, ...]], Turn] = {}

    def return_to(self, game_seed: int, commands: Sequence[str], features: Features, variables: Set[int]) -> Sight:
        """Restores the latest state that it has kept of this trajectory, and replays the rest."""
        self._seed, self._quiet, states = game_seed, set[tuple[int, int]](), self._states
        self._variables = np.array(sorted({*self._marks_of_progress, *variables}), int)
        keys = [(game_seed, tuple(commands[:moves])) for moves in range(0, len(commands) + 1, _STRIDE)]
        first = next((number for number in reversed(range(len(keys))) if keys[number] in states), 0)
        turn = states.pop(keys[first], None) or self._game.start(game_seed)._replace(ended=False)
        for key in keys[first:]:
            states[key] = turn
            for command in commands[len(key[1]) : len(key[1]) + _STRIDE]:
                turn = self._game.play(turn, command, game_seed) or turn
        while len(states) > _MOST_STATES:
            del states[next(iter(states))]
        return self._move_to(turn, self._sight(turn))

    def commands(self) -> tuple[str, ...]:
        """The valid commands. It notes the variables that they change."""
        # A story's bug can put a thing inside itself. Most commands then run for ever, and a search takes seconds.
        if self._looked().inventory == HALTED_TEXT:
            return ()
        if self._commands is None:
            game, view = self._game, self._looked()
            self._commands = self._rig.search(view)
            self._watched = (
                game.sandbox.watched & ~game.world_mask
                if view.takes_commands and self._rig.actions == "extended"
                else None
            )
        return self._commands

    def texts(self) -> dict[str, str]:
        """The three texts."""
        view = self._looked()
        return {"text": view.text, "look": view.look, "inventory": view.inventory}

    def title(self) -> str:
        """The name of the room's object, or the first line of its description."""
        return self._game.objects.short_names[self._now.room] or first_line(self._looked().look)

    def signs(self) -> tuple[Set[int], Set[int]]:
        """There are none: the features tell all."""
        return frozenset(), frozenset()

    def preview(self, command: str) -> Sight:
        """Where a command would lead."""
        if command not in self._previews:
            turn = self._game.play(self._turn, command, self._seed)
            sight = self._sight(turn) if turn else self._now._replace(ends=True, halted=True)
            self._previews[command] = turn or self._turn, sight
            is_quiet = (kind_of(packed) == Kind.VALUE for packed in sight.features ^ self._now.features)
            if turn and self._watched is not None and command in (self._commands or ()) and all(is_quiet):
                self._note_variables(command, turn, self._watched)
        return self._previews[command][1]

    def play(self, command: str) -> Sight:
        """Plays a command."""
        self.preview(command)
        return self._move_to(*self._previews[command])

    def quiet_changes(self) -> Set[tuple[int, int]]:
        """The addresses that a previewed valid command changed and nothing else, each with a code of how."""
        return self._quiet

    def _is_score(self, address: int) -> bool:
        game, ram = self._game, self._opening.copy()
        ram[address] ^= 1
        scores = set()
        for memory in (ram.tobytes(), self._opening.tobytes()):
            game.prober.show_result(memory, b"")
            scores.add(game.rules.score(game.prober, memory))
        return len(scores) > 1

    def _move_to(self, turn: Turn, sight: Sight) -> Sight:
        self._turn, self._now, self._previews = turn, sight, dict[str, tuple[Turn, Sight]]()
        self._view = self._commands = self._watched = None
        return sight

    def _looked(self) -> View:
        self._view = self._view or self._game.view(self._turn)
        return self._view

    def _note_variables(self, command: str, turn: Turn, watched: np.ndarray) -> None:
        game, before, after = self._game, self._turn.snapshot.ram, turn.snapshot.ram
        for at in changed_bytes(watched, np.frombuffer(before, np.uint8), after):
            is_global = 0 <= at - game.story.globals < 480
            # Moves through a maze change one variable in many ways, and yet it is not scratch.
            self._quiet.add((at, 0 if command in WAYS else crc32(turn.text.encode() * is_global, after[at] + 1)))

    def _sight(self, turn: Turn) -> Sight:
        room = self._game.room(ram := turn.snapshot.ram)
        return Sight(room, turn.score, turn.ended, self._features(ram, room))

    def _features(self, ram: bytes, room: int) -> Features:
        """The room, the things carried, and the attributes, parents and variables that differ from the opening."""
        objects, player, memory = self._game.objects, self._game.rules.player, np.frombuffer(ram, np.uint8)
        flipped = np.unpackbits((memory[self._attributes] ^ self._first_attributes) & self._watched_attributes)
        parents = memory[self._parents] @ self._place_values
        moved = ((parents != self._first_parents) & self._movable & (parents != player)).nonzero()[0]
        values = memory[self._variables]
        differs = (values != self._opening[self._variables]).nonzero()[0]
        things = [player]
        for holder in things:
            things += [number for number in objects.children(ram, holder) if number not in things]
        return frozenset(
            [
                feature(Kind.ROOM, room),
                *(feature(Kind.CARRIED, number) for number in things[1:]),
                *self._flips[flipped.view(bool)].tolist(),
                *feature(Kind.HOLDS, parents[moved], self._details[moved]).tolist(),
                *feature(Kind.VALUE, self._variables[differs], values[differs]).tolist(),
            ]
        ) - {feature(Kind.HOLDS, room)}
