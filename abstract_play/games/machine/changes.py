"""Measures what a command did to the objects: the net change, without the interpreter's and parser's own marks."""

from collections import Counter
from ctypes import c_int, c_uint16
from itertools import product

import numpy as np

from abstract_play.games.machine.emulator import Emulator
from abstract_play.games.machine.interpreter import Interpreter
from abstract_play.games.machine.layout import UNCHANGED
from abstract_play.games.machine.objects import ObjectTable
from abstract_play.games.machine.snapshot import Snapshot
from abstract_play.games.machine.story import Story

# For each object that changed: its number, the attributes that flipped, and its new parent (None if it stayed).
Change = tuple[tuple[int, int, int | None], ...]


class ChangeMeter:
    """Compares object tables, through a mask of the bits that count."""

    def __init__(
        self, story: Story, objects: ObjectTable, interpreter: Interpreter, scratch: Emulator, player: int
    ) -> None:
        """`scratch` stands at the first prompt that takes commands."""
        self._objects = objects
        bits = range(8 * objects.attribute_bytes)
        scribbles = set() if story.is_infocom else _find_scribbles(objects, scratch, player)
        if not (story.is_infocom or interpreter.is_bound):
            scribbles |= _find_swept(objects, interpreter, scratch.snapshot(), player)
        lib = scratch.lib
        # [count, entry_bytes]: the bits that count. Jericho's bindings name the wanderers and marks of suite games.
        self.mask = np.zeros((objects.count, objects.entry_bytes), np.uint8)
        for number, row in enumerate(self.mask, start=1):
            if not all(lib.ignore_moved_obj(number, destination) for destination in (1, 2, 3)) or number == player:
                row[objects.parent_columns] = 255
            ignored = (lib.ignore_attr_diff(number, bit) and lib.ignore_attr_clr(number, bit) for bit in bits)
            kept = [bit not in scribbles and not skip for bit, skip in zip(bits, ignored, strict=True)]
            row[: objects.attribute_bytes] = np.packbits(kept)
        self._kept = [0, *(int.from_bytes(row[: objects.attribute_bytes].tobytes()) for row in self.mask)]
        self._moves_count = [False, *(bool(row[objects.parent_columns].any()) for row in self.mask)]

    def attributes(self, ram: bytes, number: int) -> int:
        """Those of an object's attributes that count, as bits."""
        return self._objects.attributes(ram, number) & self._kept[number]

    def between(self, before: bytes, after: bytes) -> Change:
        """What changed from one RAM to another."""
        objects = self._objects
        if before[objects.start : objects.end] == after[objects.start : objects.end]:
            return ()
        flipped = (objects.entries(before) ^ objects.entries(after)) & self.mask
        change = []
        for number in dict.fromkeys((flipped.ravel().nonzero()[0] // objects.entry_bytes + 1).tolist()):
            parent = objects.parent(after, number)
            moved = self._moves_count[number] and parent != objects.parent(before, number)
            flips = self.attributes(before, number) ^ self.attributes(after, number)
            change.append((number, flips, parent if moved else None))
        return tuple(change)


def _find_scribbles(objects: ObjectTable, scratch: Emulator, player: int) -> set[int]:
    """The attribute, if any, with which Inform's parser and list writer mark the objects that they are handling."""
    start = scratch.snapshot()
    props = [n for n in range(objects.count, player, -1) if objects.nouns[n] and not objects.children(start.ram, n)]
    votes: Counter[int] = Counter()
    for prop in props[:: max(1, len(props) // 5)] if player else ():
        for holder, command in ((player, "inventory"), (objects.parent(start.ram, player), "look")):
            scratch.restore(start)
            scratch.lib.teleport_obj(prop, holder)
            scratch.run(command)
            for log in ("attr_diff", "attr_clr"):
                count = c_int.in_dll(scratch.lib, f"{log}_cnt").value
                owners, bits = ((c_uint16 * 16).in_dll(scratch.lib, f"{log}_{part}")[:count] for part in ("objs", "nb"))
                votes.update({bit for owner, bit in zip(owners, bits, strict=True) if owner == prop})
    scratch.restore(start)
    return {bit for bit, _ in votes.most_common(1)}


def _find_swept(objects: ObjectTable, interpreter: Interpreter, start: Snapshot, player: int) -> set[int]:
    """The attributes that `look` or `inventory` rewrites on objects anywhere, as Inform 7 does with its marks."""
    near = {player, *objects.ancestors(start.ram, player)}
    far = [n for n in range(player + 1, objects.count + 1) if not near & {n, *objects.ancestors(start.ram, n)}]
    rows, swept = np.array(far, int) - 1, set()
    for bit, is_set, command in product(
        range(8 * objects.attribute_bytes * bool(far)), (True, False), (interpreter.look, interpreter.inventory)
    ):
        column, mask, entries = bit // 8, np.uint8(128 >> bit % 8), objects.entries(ram := bytearray(start.ram))
        entries[rows, column] = entries[rows, column] | mask if is_set else entries[rows, column] & ~mask
        if interpreter.sandbox.play(start._replace(ram=bytes(ram)), command) <= UNCHANGED:
            flipped = (objects.entries(interpreter.sandbox.ram()) ^ entries)[rows, column] & mask
            swept |= {bit} if np.count_nonzero(flipped) > len(far) / 3 else set()
    return swept
