"""One private copy of Jericho's Frotz library, which cannot loop for ever, print, or touch a file."""

import os
import re
import weakref
from ctypes import (
    CFUNCTYPE,
    Structure,
    c_char,
    c_char_p,
    c_int,
    c_size_t,
    c_void_p,
    cast,
    create_string_buffer,
    memset,
    string_at,
)
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

from jericho.jericho import _load_frotz_lib, dlclose_func

from abstract_play.games.machine.story import Story
from abstract_play.games.machine.watchdog import Guard
from abstract_play.support.errors import UserError

MAX_COMMAND_BYTES = 197
HALTED_TEXT = "Emulator halted due to runtime error.\n"
_READ_KEY = 246
_STACK_BYTES = 2048
_Opcode = CFUNCTYPE(None)


class Snapshot(NamedTuple):
    """The machine at a prompt. Plain values, valid in any process."""

    ram: bytes
    stack: bytes
    pc: int
    sp: int
    fp: int
    frames: int
    opcode: int
    random: tuple[int, int, int]
    prompt: bytes  # printed, but not yet returned as text

    @property
    def wants_key(self) -> bool:
        """Whether the story waits for one key, and not for a line."""
        return self.opcode == _READ_KEY

    def fits(self, story: Story) -> bool:
        """Whether the sizes and pointers suit the story. Frotz takes them on trust."""
        in_stack = all(0 <= pointer <= _STACK_BYTES // 2 for pointer in (self.sp, self.fp))
        sizes = len(self.ram), len(self.stack)
        return in_stack and sizes == (story.static, _STACK_BYTES) and 0 <= self.pc <= len(story.data)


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


def check_command(command: str) -> None:
    """Refuses what the interpreter would read as its own escapes or keys, or cut short."""
    if not isinstance(command, str):
        raise UserError(f"A command is a string, not {type(command).__name__}.")
    if len(command) > MAX_COMMAND_BYTES:
        raise UserError(f"A command has at most {MAX_COMMAND_BYTES} characters; this one has {len(command)}.")
    if bad := re.search(r"[^ -\[\]-~]", command):
        raise UserError(f"A command is printable ASCII without backslashes; this one holds {bad[0]!r}.")


class Emulator:
    """Frotz with one story loaded."""

    def __init__(self, data: bytes, *, scratch: bool = False) -> None:
        """A `scratch` emulator only tries commands on snapshots, and gives up on a loop sooner."""
        self._data, self._scratch = data, scratch
        self._load()

    def start(self, seed: int) -> str:
        """Starts the story afresh and returns its opening text."""
        if self.halted:
            # A halted command may have left anything in the library's static variables.
            self._load()
        lib = self.lib
        lib.shutdown()
        lib.dumb_clear_screen()
        self.seed, self.quit = seed, False
        # Jericho reads the story again by name to find its bindings, and crashes if that fails or the name has no dot.
        with NamedTemporaryFile(suffix=".z5") as file:
            file.write(self._data)
            file.flush()
            with self._guard:
                text = lib.setup(os.fsencode(file.name), seed, self._data, len(self._data))
        settings = _Settings.in_dll(lib, "f_setup")
        # A transcript or recording now goes to the file named "", which fails to open.
        settings.use_default_names = 1
        for file_name in settings.file_names:
            memset(file_name, 0, 1)
        self._ram_address, self._ram_size = c_void_p.in_dll(lib, "zmp").value or 0, lib.getRAMSize()
        return text.decode("cp1252", "replace")

    @property
    def halted(self) -> bool:
        """Whether the story has crashed, looped or quit."""
        return bool(self._halt_flag.value)

    def run(self, command: str) -> str:
        """Plays a command, and returns the reply."""
        with self._guard:
            return self.lib.step(command.encode() + b"\n").decode("cp1252", "replace")

    def ram(self) -> bytes:
        """A copy of the story's writable memory."""
        return string_at(self._ram_address, self._ram_size)

    def snapshot(self) -> Snapshot:
        """The machine's state, for `restore`."""
        lib = self.lib
        lib.flush_buffer()
        stack = create_string_buffer(_STACK_BYTES)
        lib.getStack(stack)
        registers = lib.getPC(), lib.getSP(), lib.getFP(), lib.getFrameCount(), lib.get_opcode()
        random = int(lib.getRngA()), lib.getRngInterval(), lib.getRngCounter()
        return Snapshot(self.ram(), stack.raw, *registers, random, lib.dumb_get_screen())

    def show_result(self, ram: bytes, reply: bytes) -> None:
        """Takes on a result from elsewhere, so that Jericho's bindings can read a score and an ending from it."""
        if self._halt_flag.value:
            self.start(self.seed)
        self.lib.setRAM(ram)
        self._last_reply.value = reply

    def restore(self, snapshot: Snapshot) -> None:
        """Returns to a snapshot, which any emulator of this story may have taken."""
        if self._halt_flag.value:
            self.start(self.seed)
        lib = self.lib
        ram, stack, pc, sp, fp, frames, opcode, random, prompt = snapshot
        lib.flush_buffer()
        lib.dumb_clear_screen()
        if opcode == _READ_KEY:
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

    def _load(self) -> None:
        lib = self.lib = _load_frotz_lib()
        lib.dumb_get_screen.restype = c_char_p
        self._halt_flag = c_int.in_dll(lib, "emulator_halted")
        self._last_reply = (c_char * 8192).in_dll(lib, "world")
        self._guard = Guard(self._halt_flag, 0.1 if self._scratch else 1.0)
        weakref.finalize(self._guard, _unload, lib).atexit = False
        # The other way to pass a [MORE] prompt prints to standard output.
        c_int.in_dll(lib, "do_more_prompts").value = 1
        self._replace_instructions()

    def _replace_instructions(self) -> None:
        lib, owner = self.lib, weakref.proxy(self)
        report = lib.branch if self._data[0] == 3 else lib.store

        def fail() -> None:
            report(0)

        def stop() -> None:
            # Jericho ignores the instruction and runs whatever bytes follow it.
            owner.quit, owner._halt_flag.value = True, 1

        self._instructions = {
            ("op0_opcodes", 5): _Opcode(fail),  # save and restore, before version 5
            ("op0_opcodes", 6): _Opcode(fail),
            ("ext_opcodes", 0): _Opcode(fail),  # and from version 5
            ("ext_opcodes", 1): _Opcode(fail),
            ("ext_opcodes", 10): _Opcode(fail),  # undo: Jericho keeps no history, and crashes when it looks for one
            ("op0_opcodes", 10): _Opcode(stop),
            ("var_opcodes", 0x35): lib.z_nop,  # a beep, which prints
        }
        for (table, number), function in self._instructions.items():
            (c_void_p * 64).in_dll(lib, table)[number] = cast(function, c_void_p).value


def _unload(lib: Any) -> None:
    lib.shutdown()
    dlclose_func(lib._handle)
