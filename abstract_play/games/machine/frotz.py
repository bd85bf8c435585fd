"""One private copy of Jericho's Frotz library, which cannot loop for ever, print, or touch a file."""

import weakref
from collections.abc import Callable
from ctypes import (
    CFUNCTYPE,
    Structure,
    c_char_p,
    c_int,
    c_size_t,
    c_uint8,
    c_void_p,
    cast,
    create_string_buffer,
    memset,
    string_at,
)
from typing import Any

from jericho.jericho import _load_frotz_lib, dlclose_func

from abstract_play.games.machine.snapshot import STACK_BYTES, Snapshot
from abstract_play.games.machine.watchdog import Guard


class _Settings(Structure):
    """`f_setup_t` in Frotz's `setup.h`."""

    _fields_ = (
        ("_options", c_int * 15),
        ("_story_names", c_void_p * 3),
        ("file_names", c_void_p * 2),
        ("_other_names", c_void_p * 6),
        ("_story_size", c_size_t),
        ("_restricted_path", c_void_p),
        ("use_default_names", c_int),
    )


class Frotz:
    """The library `lib`. A call inside `with guard` halts it after `seconds` of processor time."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self.quit = seconds, False
        self.load()

    @property
    def halted(self) -> bool:
        """Whether the story has crashed, looped or quit. It may then have left anything in the static variables."""
        return bool(self._halt_flag.value)

    def load(self) -> None:
        """Loads a fresh copy of the library."""
        lib = self.lib = _load_frotz_lib()
        lib.dumb_get_screen.restype = c_char_p
        self._halt_flag, self._ram = c_int.in_dll(lib, "emulator_halted"), c_void_p.in_dll(lib, "zmp")
        self.guard, self._instructions = Guard(self._halt_flag, self._seconds), list[Any]()
        weakref.finalize(self.guard, _unload, lib).atexit = False
        # The other way to pass a [MORE] prompt prints to standard output.
        c_int.in_dll(lib, "do_more_prompts").value = 1
        owner, version = weakref.proxy(self), c_uint8.in_dll(lib, "h_version")

        def fail() -> None:
            (lib.branch if version.value <= 3 else lib.store)(0)

        def stop() -> None:
            # Jericho ignores the instruction and runs whatever bytes follow it.
            owner.quit, owner._halt_flag.value = True, 1

        # Save and restore, before version 5 and from it. Undo, for which Jericho keeps no history and would crash.
        for table, numbers in (("op0_opcodes", (5, 6)), ("ext_opcodes", (0, 1, 10))):
            for number in numbers:
                self.replace(table, number, fail)
        self.replace("op0_opcodes", 10, stop)
        self.replace("var_opcodes", 0x35, lambda: None)  # a beep, which prints

    def replace(self, table: str, number: int, instruction: Callable[[], None]) -> None:
        """Puts a function in one of Frotz's tables of instructions."""
        self._instructions.append(function := CFUNCTYPE(None)(instruction))
        (c_void_p * 64).in_dll(self.lib, table)[number] = cast(function, c_void_p).value

    def forget_file_names(self) -> None:
        """For a story that has just started. A transcript or recording then goes to the file "", and fails to open."""
        settings = _Settings.in_dll(self.lib, "f_setup")
        settings.use_default_names = 1
        for file_name in settings.file_names:
            memset(file_name, 0, 1)

    def ram(self) -> bytes:
        """A copy of the story's writable memory."""
        return string_at(self._ram, self.lib.getRAMSize())

    def snapshot(self) -> Snapshot:
        """The machine's state."""
        lib = self.lib
        lib.flush_buffer()
        stack = create_string_buffer(STACK_BYTES)
        lib.getStack(stack)
        registers = lib.getPC(), lib.getSP(), lib.getFP(), lib.getFrameCount(), lib.get_opcode()
        random = int(lib.getRngA()), lib.getRngInterval(), lib.getRngCounter()
        return Snapshot(self.ram(), stack.raw, *registers, random, lib.dumb_get_screen())


def _unload(lib: Any) -> None:
    lib.shutdown()
    dlclose_func(lib._handle)
