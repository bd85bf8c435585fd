"""Go-Explore's cell features of a state, and a one-step lookahead at what each valid command would change."""

from collections.abc import Sequence
from enum import IntEnum
from random import Random
from typing import NamedTuple
from zlib import crc32

import numpy as np

from abstract_play.games.actions.variables import SCRATCH_AFTER, changed_bytes
from abstract_play.games.machine.game import Game, View
from abstract_play.games.machine.grammar import WAYS
from abstract_play.games.memory import Memory

KINDS_OF_FACT = ("dull ", "scratch", "variables")  # How the keys of its memory begin.
_SECOND_LOOKS = 0.1  # Share of the commands known to be dull that are tried all the same.


class Kind(IntEnum):
    """What a cell feature says about its subject and detail."""

    ROOM = 0  # the player is in this room
    CARRIED = 1  # the player has this object, perhaps inside another
    FLIPPED = 2  # this object's attribute is not as it began
    HOLDS = 3  # this object, or 0 for nothing, is the new parent of that one
    VALUE = 4  # this byte of a variable has that value


def feature(kind: Kind, subject: int, detail: int = 0) -> int:
    """A cell feature as one integer."""
    return kind << 32 | subject << 16 | detail


def parts_of(packed: int) -> tuple[int, int, int]:
    """The kind, subject and detail of a cell feature."""
    return packed >> 32, packed >> 16 & 0xFFFF, packed & 0xFFFF


class Preview(NamedTuple):
    """What one command would do, with the cell features that it would gain and lose."""

    room: int
    reward: int
    ends: bool
    gained: frozenset[int]
    lost: frozenset[int]


class Outlook(NamedTuple):
    """A state's room and cell features, and the previews of its commands."""

    room: int
    features: frozenset[int]
    previews: tuple[Preview | None, ...]  # for each valid command; None if it only puts a thing down, or halts


class OneStepLookahead:
    """Reads cell features from the game's memory, and tries commands on copies of a state."""

    def __init__(self, game: Game, memory: Memory) -> None:
        self._game, self._memory, objects = game, memory, game.objects
        game.prober.start(game.default_seed)
        self._opening = np.frombuffer(game.prober.ram(), np.uint8)
        self._entries = objects.entries(game.prober.ram())
        outside = game.world_mask.copy()
        outside[objects.start : objects.end] = 0
        self._marks_of_progress = outside.nonzero()[0].tolist()

    def features(self, ram: bytes) -> frozenset[int]:
        """How a state's world differs from the opening: things carried, attributes, parents and variables."""
        return self._features(ram, self._variables())

    def outlook(self, view: View, commands: Sequence[str]) -> Outlook:
        """Previews `commands`. Call it straight after the search of `view`, which leaves the sandbox's mask set."""
        game, memory, ram = self._game, self._memory, view.snapshot.ram
        variables, chance = self._variables(), Random(crc32(ram)).random
        room, features = game.room(ram), self._features(ram, variables)
        previews: list[Preview | None] = []
        for command in commands:
            key = f"dull {room} {command}"
            reply = None if key in memory.entries and chance() > _SECOND_LOOKS else game.attempt(view, command)
            if reply is None:
                previews.append(None)
                continue
            after = game.prober.ram()
            reward, ends = game.reward(view, after), game.rules.ended(game.prober, reply)
            if view.takes_commands and not game.meter.between(ram, after):
                quiet = changed_bytes(game.sandbox.watched & ~game.world_mask, np.frombuffer(ram, np.uint8), after)
                if quiet:
                    memory.add("variables", *map(str, quiet))
                # Moves through a maze change one variable in many ways, and yet it is not scratch.
                for at in () if command in WAYS else quiet:
                    is_global = 0 <= at - game.story.globals < 480
                    memory.vote("scratch", str(at), f"{crc32(reply.encode() * is_global, after[at]):x}", SCRATCH_AFTER)
            theirs = self._features(after, variables)
            preview = Preview(game.room(after), reward, ends, theirs - features, features - theirs)
            if preview[:3] == (room, 0, False) and _only_puts_down(preview, room, features):
                memory.add(key)
                previews.append(None)
            else:
                previews.append(preview)
        return Outlook(room, features, tuple(previews))

    def _variables(self) -> list[int]:
        """The addresses that count: those that some command has changed when it changed nothing else."""
        entries = self._memory.entries
        learnt = set(entries.get("variables", ())).difference(entries.get("scratch", ()))
        return [*self._marks_of_progress, *map(int, learnt)]

    def _features(self, ram: bytes, variables: list[int]) -> frozenset[int]:
        game, objects, player = self._game, self._game.objects, self._game.rules.player
        changed = ((objects.entries(ram) ^ self._entries) & game.meter.mask).ravel()
        places, found = changed.nonzero()[0], set()
        for place, bits in zip(places.tolist(), changed[places].tolist(), strict=True):
            number, column = place // objects.entry_bytes + 1, place % objects.entry_bytes
            if column < objects.attribute_bytes:
                while bits:
                    bit = bits.bit_length() - 1
                    bits ^= 1 << bit
                    found.add(feature(Kind.FLIPPED, number, 8 * column + bit))
            elif (parent := objects.parent(ram, number)) != player:
                found.add(feature(Kind.HOLDS, parent, number))
        found.discard(feature(Kind.HOLDS, game.room(ram), player))
        carried = [player]
        for holder in carried:
            carried += [number for number in objects.children(ram, holder) if number not in carried]
        found.update(feature(Kind.CARRIED, number) for number in carried[1:])
        opening = self._opening.data
        found.update(feature(Kind.VALUE, at, ram[at]) for at in variables if ram[at] != opening[at])
        return frozenset(found)


def _only_puts_down(preview: Preview, room: int, features: frozenset[int]) -> bool:
    """Whether things go to the floor, or from hand to bag, and nothing else happens."""
    shelves = {room} | {subject for kind, subject, _ in map(parts_of, features) if kind == Kind.CARRIED}
    in_hand = all(feature(Kind.CARRIED, detail) in features for _, _, detail in map(parts_of, preview.gained))
    shelved = all(kind == Kind.HOLDS and subject in shelves for kind, subject, _ in map(parts_of, preview.gained))
    return bool(preview.gained) and in_hand and shelved
