"""Plays commands on copies of a state, on the compiled Z-machine."""

from collections.abc import Sequence
from ctypes import CFUNCTYPE, c_int64
from itertools import count

import numpy as np
from numpy.typing import NDArray

from abstract_play.games.machine import layout, probes, tables, zmachine
from abstract_play.games.machine.first_use import compiling_elsewhere
from abstract_play.games.machine.native import NativeCode
from abstract_play.games.machine.objects import ObjectTable
from abstract_play.games.machine.snapshot import Snapshot
from abstract_play.games.machine.story import Story

_MOST_CALLS = 400


class Sandbox:
    """The compiled Z-machine, with one story loaded."""

    def __init__(self, story: Story, letters: bytes) -> None:
        """`letters` has the Latin-1 code of each of the story's 256 characters, or 0 for one that is not shown."""
        self.machines, self._story = np.zeros(1, layout.LAYOUT), story
        self.parts = parts = {name: self.machines[name][0] for name in layout.LAYOUT.names or ()}
        parts["memory"][: len(story.data)] = np.frombuffer(story.data, np.uint8)
        parts["original"][:] = parts["saved_memory"][:] = parts["memory"][: len(parts["original"])]
        parts["alphabets"][:78] = list(story.alphabets.replace("\n", "\r").encode("latin-1"))
        parts["letters"][:] = list(letters)
        parts["code"][:2, layout.OPCODE] = layout.RETURN_FALSE, layout.RETURN_TRUE
        self._text, self.registers = parts["text"].data, parts["registers"].data
        self.registers[layout.DECODED], self.registers[layout.STATIC] = 2, story.static
        self.registers[layout.MARKER] = -1
        with compiling_elsewhere():
            pass
        self.registers[layout.RUN] = zmachine.interpreter().address
        self._ram, self._stack = parts["memory"][: story.static].data, parts["stack"][: layout.STACK_WORDS].data
        # Masks of the RAM: the bits that are the world, and those and the variables that `sweep` reports.
        self.world: NDArray[np.uint8] = parts["world"][: story.static]
        self.watched: NDArray[np.uint8] = parts["watched"][: story.static]
        self.objects = np.zeros(2, np.int64)  # Where their table begins and ends.
        self.dispatch = np.zeros(3, np.int64)  # See `probes.sweep`. Zero until it is found.
        self.native: NativeCode | None = None
        self._snapshot: Snapshot | None = None

    def go_native(self, objects: ObjectTable, nouns: Sequence[int], seconds: Sequence[int]) -> None:
        """Lets the story be compiled, and its calls remembered. Reads of these variables will be noted in `sites`."""
        for role, addresses in enumerate((nouns, seconds), start=1):
            self.parts["roles"][[16 + (at - self._story.globals) // 2 for at in addresses]] = role
        self.parts["row_at"][: layout.CODE_BYTES], self.registers[layout.DECODED] = 0, 2
        self._ram[:] = self._story.data[: self._story.static]
        indexed = min(objects.count, 255 if self._story.version == 3 else layout.MOST_OBJECTS)
        tables.index_properties(self.machines, indexed)
        self.registers[layout.INDEXED], self.registers[layout.DISPATCH] = indexed, int(self.dispatch[0])
        self.native = NativeCode(self.parts, self._story, indexed)

    def state(self, snapshot: Snapshot) -> tuple[NDArray[np.void], bytes, bytes, NDArray[np.int64]]:
        """The first arguments of a probe."""
        if snapshot is not self._snapshot:
            start = np.array(snapshot[2:7] + snapshot.random)
            self._snapshot, self._state = snapshot, (self.machines, snapshot.ram, snapshot.stack, start)
        return self._state

    def play(self, snapshot: Snapshot, command: str, trap: int = 0) -> int:
        """Plays a command from a snapshot, and returns one of `layout`'s ways for it to end."""
        return probes.play(*self.state(snapshot), command.encode(), trap, -1)

    def sweep(self, snapshot: Snapshot, commands: Sequence[str], only_parses: bool = False) -> NDArray[np.int64]:
        """A row of `probes.COLUMNS` for each command. With `only_parses`, each stops at the `dispatch`."""
        results, lines = np.empty((len(commands), probes.COLUMNS), np.int64), "\n".join(commands).encode()
        probes.sweep(*self.state(snapshot), lines, self.objects, self.dispatch, only_parses, results)
        return results

    def compared(self, snapshot: Snapshot, command: str, marker: int, in_action: bool = False) -> list[int]:
        """The values that a command's run compares with `marker`. Leaving out its parser is far quicker."""
        probes.play(*self.state(snapshot), command.encode(), int(self.dispatch[0]) * in_action, marker)
        return self.parts["compared"][: self.registers[layout.COMPARED]].tolist()

    def calls_holding(self, snapshot: Snapshot, command: str, values: Sequence[int]) -> list[int]:
        """The return addresses of a command's first calls that begin with all these values in variables."""
        if self.play(snapshot, command, layout.ANY_CALL) != layout.TRAPPED:
            return []
        calls = np.zeros(_MOST_CALLS, np.int64)
        return calls[: probes.trace(self.machines, np.array(values, np.int64), self._story.globals, calls)].tolist()

    def variables(self) -> dict[int, int]:
        """The global variables, by their addresses."""
        first = self._story.globals
        words = self.parts["memory"][first : first + min(480, self._story.static - first) // 2 * 2].view(">u2")
        return dict(zip(count(first, 2), words.tolist()))

    def words_at_trap(self) -> dict[int, int]:
        """The local and global variables of a run that is trapped, by their places."""
        sp, fp = self.registers[layout.SP], self.registers[layout.FP]
        return {-number: self._stack[fp - number] for number in range(1, fp - sp + 1)} | self.variables()

    def finish_call(self, words: dict[int, int], fuel: int = layout.MAX_INSTRUCTIONS) -> tuple[bytes, int]:
        """Changes variables of a trapped run. Returns what the rest of that call prints, and its instructions."""
        registers, fp = self.registers, self.registers[layout.FP]
        for place, value in {**words, 2: 0, 3: 0}.items():  # The last two make the call return to address 0.
            if place < 4:
                self._stack[fp + place] = value
            else:
                self._ram[place : place + 2] = value.to_bytes(2)
        registers[layout.PRINTED] = registers[layout.TRAP] = registers[layout.NATIVE] = 0
        run = CFUNCTYPE(c_int64, *[c_int64] * 5)(registers[layout.RUN])
        status = run(self.machines.ctypes.data, registers[layout.SP], fp, fuel, registers[layout.AT])
        return (self.reply(), fuel - registers[layout.FUEL]) if status == layout.RETURNED else (b"", 0)

    def snapshot(self, prompt: bytes) -> Snapshot:
        """The machine after a command that has ended at a prompt."""
        pc, sp, fp, frames, opcode, random, interval, counter = self.registers[: layout.STATUS].tolist()
        return Snapshot(
            self.ram(), self._stack.tobytes(), pc, sp, fp, frames, opcode, (random, interval, counter), prompt
        )

    def ram(self) -> bytes:
        """The writable memory after the latest command."""
        return self._ram.tobytes()

    def reply(self) -> bytes:
        """The latest reply, in Latin-1, with the next prompt and without the status line."""
        return self._text[: self.registers[layout.PRINTED]].tobytes()
