"""Frotz with one story loaded, which starts, plays and returns to snapshots."""

import os
import weakref
from ctypes import c_char, c_short, c_void_p, create_string_buffer, memset
from tempfile import NamedTemporaryFile

from abstract_play.games.machine.frotz import Frotz
from abstract_play.games.machine.snapshot import Snapshot

HALTED_TEXT = "Emulator halted due to runtime error.\n"
_SET_WINDOW, _SET_CURSOR = 0x2B, 0x2F
_SCREEN_BYTES = 8192


class Emulator(Frotz):
    """Frotz with one story loaded. Text in the first `status_rows` of the upper window is left out of its replies."""

    def __init__(self, data: bytes, seconds: float = 1.0, status_rows: int = 0) -> None:
        """A command that takes longer than `seconds` halts it."""
        self._data, self.status_rows = data, status_rows
        super().__init__(seconds)

    def start(self, seed: int) -> str:
        """Starts the story afresh and returns its opening text."""
        if self.halted:
            self.load()
        lib = self.lib
        lib.shutdown()
        lib.dumb_clear_screen()
        self.seed, self.quit, self._row = seed, False, 0
        # Jericho reads the story again by name to find its bindings, and crashes if that fails or the name has no dot.
        with NamedTemporaryFile(suffix=".z5") as file:
            file.write(self._data)
            file.flush()
            with self.guard:
                text = lib.setup(os.fsencode(file.name), seed, self._data, len(self._data))
        self.forget_file_names()
        return text.decode("cp1252", "replace")

    def run(self, command: str) -> str:
        """Plays a command, and returns the reply."""
        self._row, end = 0, self._screen_end.value or 0
        # Jericho skips a reply's first characters, so one that is empty would show what an earlier one left there.
        memset(end, 0, self._screen + _SCREEN_BYTES - end)
        with self.guard:
            return self.lib.step(command.encode() + b"\n").decode("cp1252", "replace")

    def show_result(self, ram: bytes, reply: bytes) -> None:
        """Takes on a result from elsewhere, so that Jericho's bindings can read a score and an ending from it."""
        if self.halted:
            self.start(self.seed)
        self.lib.setRAM(ram)
        self._last_reply.value = reply

    def restore(self, snapshot: Snapshot) -> None:
        """Returns to a snapshot, which any emulator of this story may have taken."""
        if self.halted:
            self.start(self.seed)
        lib = self.lib
        ram, stack, pc, sp, fp, frames, opcode, random, prompt = snapshot
        lib.flush_buffer()
        lib.dumb_clear_screen()
        if snapshot.wants_key:
            # Reading a line drops the keys that an earlier command left unread.
            lib.dumb_set_next_action(b"\n")
            lib.os_read_line(0, create_string_buffer(256), 0, 0, 0)
        lib.setRAM(ram)
        lib.setStack(stack)
        lib.setPC(pc)
        lib.setSP(sp)
        lib.setFP(fp)
        lib.setFrameCount(frames)
        lib.set_opcode(opcode)
        lib.setRng(*random)
        lib.os_display_string(prompt)
        self.quit = False

    def letters(self) -> bytes:
        """How Frotz shows each of the story's 256 characters, in Latin-1, or 0 for not at all."""
        codes = (self.lib.translate_from_zscii(code) & 255 for code in range(256))
        spaces = {9: 32, 11: 32, 13: 10}
        return bytes(code if 32 <= code < 127 or code >= 160 else spaces.get(code, 0) for code in codes)

    def load(self) -> None:
        """Loads a fresh copy of the library."""
        super().load()
        lib, owner = self.lib, weakref.proxy(self)
        self._last_reply = (c_char * _SCREEN_BYTES).in_dll(lib, "world")
        end, operand = c_void_p.in_dll(lib, "screen_buffer_ptr"), c_short.in_dll(lib, "zargs")
        lib.dumb_clear_screen()
        self._screen_end, self._screen = end, end.value or 0

        def move_to(row: int) -> None:
            lib.flush_buffer()
            if 0 < owner._row <= owner.status_rows:
                end.value = owner._kept
            owner._row, owner._kept = row, end.value

        def set_window() -> None:
            move_to(int(operand.value != 0))
            lib.z_set_window()

        def set_cursor() -> None:
            move_to(max(operand.value, 1) if owner._row else 0)
            lib.z_set_cursor()

        if self.status_rows:
            self.replace("var_opcodes", _SET_WINDOW, set_window)
            self.replace("var_opcodes", _SET_CURSOR, set_cursor)
