"""Plays commands on copies of a state, on the compiled Z-machine."""

import numpy as np
from numpy.typing import NDArray

from abstract_play.games.machine import zmachine
from abstract_play.games.machine.emulator import Snapshot
from abstract_play.games.machine.story import Story


class Sandbox:
    """The compiled Z-machine, with one story loaded."""

    def __init__(self, story: Story) -> None:
        self._machine = zmachine.make_machine(story.data, story.alphabets)
        memory, self._text, self._registers = (self._machine[part][0].data for part in ("memory", "text", "registers"))
        self._ram = memory[: story.static]
        self.watched: NDArray[np.uint8] = self._machine["watched"][0, : story.static]  # see `zmachine.UNCHANGED`
        self._snapshot: Snapshot | None = None

    def play(self, snapshot: Snapshot, command: str) -> int:
        """Plays a command from a snapshot, and returns one of `zmachine`'s ways for it to end."""
        if snapshot is not self._snapshot:
            self._snapshot, self._start = snapshot, np.array([snapshot.pc, snapshot.sp, snapshot.fp, *snapshot.random])
        return zmachine.play(self._machine, snapshot.ram, snapshot.stack, self._start, command.encode())

    def is_fatal(self, snapshot: Snapshot, command: str) -> bool:
        """Whether Frotz would end the process, as it does on a division by zero."""
        return self.play(snapshot, command) == zmachine.FATAL

    def ram(self) -> bytes:
        """The writable memory after the latest command."""
        return self._ram.tobytes()

    def reply(self) -> bytes:
        """The latest reply, in ASCII, with the next prompt and without the status line."""
        return self._text[: self._registers[zmachine.PRINTED]].tobytes()
