"""Plays commands on copies of a state, on the compiled Z-machine."""

import numpy as np
from numpy.typing import NDArray

from abstract_play.games.machine import zmachine
from abstract_play.games.machine.snapshot import Snapshot
from abstract_play.games.machine.story import Story


class Sandbox:
    """The compiled Z-machine, with one story loaded."""

    def __init__(self, story: Story, letters: bytes) -> None:
        """`letters` has the Latin-1 code of each of the story's 256 characters, or 0 for one that is not shown."""
        self._machine = zmachine.make_machine(story.data, story.alphabets, letters)
        memory, self._text, self.registers = (self._machine[part][0].data for part in ("memory", "text", "registers"))
        self._ram, self._stack = memory[: story.static], self._machine["stack"][0, : zmachine.STACK_WORDS].data
        self.watched: NDArray[np.uint8] = self._machine["watched"][0, : story.static]  # see `zmachine.UNCHANGED`
        self._snapshot: Snapshot | None = None

    def play(self, snapshot: Snapshot, command: str) -> int:
        """Plays a command from a snapshot, and returns one of `zmachine`'s ways for it to end."""
        if snapshot is not self._snapshot:
            self._snapshot, self._start = snapshot, np.array(snapshot[2:7] + snapshot.random)
        return zmachine.play(self._machine, snapshot.ram, snapshot.stack, self._start, command.encode())

    def snapshot(self, prompt: bytes) -> Snapshot:
        """The machine after a command that has ended at a prompt."""
        pc, sp, fp, frames, opcode, random, interval, counter = self.registers[: zmachine.STATUS].tolist()
        return Snapshot(
            self.ram(), self._stack.tobytes(), pc, sp, fp, frames, opcode, (random, interval, counter), prompt
        )

    def ram(self) -> bytes:
        """The writable memory after the latest command."""
        return self._ram.tobytes()

    def reply(self) -> bytes:
        """The latest reply, in Latin-1, with the next prompt and without the status line."""
        return self._text[: self.registers[zmachine.PRINTED]].tobytes()
