"""Describes a state by how its world differs from the opening, and shows what each valid command would change."""

from collections.abc import Sequence
from enum import IntEnum
from random import Random
from typing import NamedTuple
from zlib import crc32

import numpy as np

from abstract_play.games.game import Game, View
from abstract_play.games.memory import Memory
from abstract_play.games.variables import changed_bytes

_SECOND_LOOKS = 0.1  # Share of the commands known to be dull that are tried all the same.


class Kind(IntEnum):
    """What a trait says, about which subject and detail."""

    ROOM = 0  # the player is in this room
    CARRIED = 1  # the player has this object, perhaps inside another
    FLIPPED = 2  # this object's attribute is not as it began
    HOLDS = 3  # this object, or 0 for nothing, is the new parent of that one
    VALUE = 4  # this byte of a variable has that value


def trait(kind: Kind, subject: int, detail: int = 0) -> int:
    return kind << 32 | subject << 16 | detail


def parts_of(packed: int) -> tuple[int, int, int]:
    return packed >> 32, packed >> 16 & 0xFFFF, packed & 0xFFFF


class Preview(NamedTuple):
    room: int
    reward: int
    ends: bool
    gained: frozenset[int]
    lost: frozenset[int]


class Sight(NamedTuple):
    room: int
    traits: frozenset[int]
    previews: tuple[Preview | None, ...]  # for each valid command; None if it only puts a thing down, or halts


class Foresight:
    def __init__(self, game: Game, memory: Memory) -> None:
        self._game, self._memory, objects = game, memory, game.objects
        game.prober.start(game.default_seed)
        self._opening = np.frombuffer(game.prober.ram(), np.uint8)
        self._entries = objects.entries(game.prober.ram())
        outside = game.world_mask.copy()
        outside[objects.start : objects.end] = 0
        self._marks_of_progress = outside.nonzero()[0].tolist()

    def traits(self, ram: bytes) -> frozenset[int]:
        return self._traits(ram, self._variables())

    def see(self, view: View, commands: Sequence[str]) -> Sight:
        """Call it straight after the search of this view, which leaves its variables in the sandbox's mask."""
        game, memory, ram = self._game, self._memory, view.snapshot.ram
        variables, chance = self._variables(), Random(crc32(ram)).random
        room, traits = game.room(ram), self._traits(ram, variables)
        previews: list[Preview | None] = []
        for command in commands:
            key = f"dull {room} {command}"
            reply = None if key in memory.entries and chance() > _SECOND_LOOKS else game.attempt(view, command)
            if reply is None:
                previews.append(None)
                continue
            after = game.prober.ram()
            reward, ends = game.rules.score(game.prober) - view.score, game.rules.ended(game.prober, reply)
            if view.takes_commands and not game.meter.between(ram, after):
                quiet = changed_bytes(game.sandbox.watched & ~game.world_mask, np.frombuffer(ram, np.uint8), after)
                if quiet:
                    memory.add("variables", *map(str, quiet))
            theirs = self._traits(after, variables)
            preview = Preview(game.room(after), reward, ends, theirs - traits, traits - theirs)
            if preview[:3] == (room, 0, False) and _only_puts_down(preview, room, traits):
                memory.add(key)
                previews.append(None)
            else:
                previews.append(preview)
        return Sight(room, traits, tuple(previews))

    def _variables(self) -> list[int]:
        """The addresses that count: those that some command has changed when it changed nothing else."""
        entries = self._memory.entries
        learnt = set(entries.get("variables", ())).difference(entries.get("scratch", ()))
        return [*self._marks_of_progress, *map(int, learnt)]

    def _traits(self, ram: bytes, variables: list[int]) -> frozenset[int]:
        game, objects, player = self._game, self._game.objects, self._game.rules.player
        changed = ((objects.entries(ram) ^ self._entries) & game.meter.mask).ravel()
        places, found = changed.nonzero()[0], set()
        for place, bits in zip(places.tolist(), changed[places].tolist(), strict=True):
            number, column = place // objects.entry_bytes + 1, place % objects.entry_bytes
            if column < objects.attribute_bytes:
                while bits:
                    bit = bits.bit_length() - 1
                    bits ^= 1 << bit
                    found.add(trait(Kind.FLIPPED, number, 8 * column + bit))
            elif (parent := objects.parent(ram, number)) != player:
                found.add(trait(Kind.HOLDS, parent, number))
        found.discard(trait(Kind.HOLDS, game.room(ram), player))
        carried = [player]
        for holder in carried:
            carried += [number for number in objects.children(ram, holder) if number not in carried]
        found.update(trait(Kind.CARRIED, number) for number in carried[1:])
        opening = self._opening.data
        found.update(trait(Kind.VALUE, at, ram[at]) for at in variables if ram[at] != opening[at])
        return frozenset(found)


def _only_puts_down(preview: Preview, room: int, traits: frozenset[int]) -> bool:
    """Whether things go to the floor, or from hand to bag, and nothing else happens."""
    shelves = {room} | {subject for kind, subject, _ in map(parts_of, traits) if kind == Kind.CARRIED}
    in_hand = all(trait(Kind.CARRIED, detail) in traits for _, _, detail in map(parts_of, preview.gained))
    shelved = all(kind == Kind.HOLDS and subject in shelves for kind, subject, _ in map(parts_of, preview.gained))
    return bool(preview.gained) and in_hand and shelved
