"""Plays commands from snapshots: on the compiled Z-machine, or on Frotz where that gives up."""

from ctypes import c_char_p, c_int, create_string_buffer
from functools import lru_cache
from typing import NamedTuple

from abstract_play.games.machine import layout
from abstract_play.games.machine.emulator import HALTED_TEXT, Emulator
from abstract_play.games.machine.sandbox import Sandbox
from abstract_play.games.machine.snapshot import Snapshot
from abstract_play.games.machine.story import Story
from abstract_play.support.errors import UserError

_STATUS_ROWS = 3  # At least. Inform's boxed quotations and menus begin on the next row.
_SECONDS = 2.0  # For one command on Frotz. Some stories take a hundred million instructions to start.


class Reply(NamedTuple):
    """What a command led to. The text has neither the status line nor the prompt."""

    snapshot: Snapshot
    text: str
    quit: bool = False


class Interpreter:
    """Holds no episode: each command comes with the snapshot to play it from."""

    def __init__(self, story: Story, seed: int) -> None:
        self._frotz, self._version = Emulator(story.data, _SECONDS, _STATUS_ROWS), story.version
        self._frotz.start(seed)
        if self._frotz.halted:
            ending = "quits" if self._frotz.quit else f"crashes, or runs for {_SECONDS:g} s,"
            raise UserError(f"it {ending} before its first prompt")
        self.sandbox = Sandbox(story, self._frotz.letters())
        self.sandbox.registers[layout.STATUS_ROWS] = _STATUS_ROWS
        self.is_bound = c_int.in_dll(self._frotz.lib, "ROM_IDX").value != 0  # Jericho has bindings for the story.
        # A story in another language still knows the short forms.
        self.look, self.inventory = (word if story.lookup(word) else word[0] for word in ("look", "inventory"))
        self._margins()
        self._start = lru_cache(1)(self._open)

    def start(self, seed: int) -> Reply:
        """The story's opening under an emulator seed."""
        return self._start(seed)

    def play(self, snapshot: Snapshot, command: str, seed: int | None = None) -> Reply | None:
        """The result of a command, or None if the story crashes or loops. A story that restarts needs its `seed`."""
        status = self.sandbox.play(snapshot, command)
        if status <= layout.UNCHANGED:
            return Reply(self.sandbox.snapshot(snapshot.prompt), self._sandbox_text())
        return None if status >= layout.HALTED else self._on_frotz(snapshot, command, seed)

    def ask(self, snapshot: Snapshot, command: str, on_frotz: bool = True) -> str:
        """Only the text of `play`, or Jericho's message for a halt. A doctored state could crash Frotz."""
        status = self.sandbox.play(snapshot, command)
        if status <= layout.UNCHANGED:
            return self._sandbox_text()
        reply = self._on_frotz(snapshot, command, None) if on_frotz and status < layout.HALTED else None
        return HALTED_TEXT if reply is None else reply.text

    def takes_commands(self, snapshot: Snapshot) -> bool:
        """False while the story waits for a key, or puts one question whatever is typed."""
        return not snapshot.wants_key and self.ask(snapshot, self.look) != self.ask(snapshot, self.inventory)

    def whole_screen(self, snapshot: Snapshot, command: str) -> str:
        """All that a command prints, with the status line. Empty if only Frotz could play it."""
        registers = self.sandbox.registers
        registers[layout.STATUS_ROWS] = 0
        status = self.sandbox.play(snapshot, command)
        registers[layout.STATUS_ROWS] = self._frotz.status_rows
        return self.sandbox.reply().decode("latin-1") if status <= layout.UNCHANGED else ""

    def measure_status_line(self, snapshot: Snapshot) -> None:
        """Makes the status line as tall as what the story draws after a command that does nothing."""
        if self.sandbox.play(snapshot, "") == layout.UNCHANGED:
            rows = max(_STATUS_ROWS, self.sandbox.registers[layout.LOWEST_ROW])
            self.sandbox.registers[layout.STATUS_ROWS] = self._frotz.status_rows = rows

    def _margins(self) -> None:
        """Jericho trims each game's text in a way of its own. A sample shows what it leaves at either end."""
        clean = self._frotz.lib.clean_observation
        clean.restype, self._head, self._cut = c_char_p, "", 0
        sample = b">status\nreply\n\n" if self._version <= 4 else b"\nreply\n\n>    status"
        buffer = create_string_buffer(sample)  # The result points into it.
        head, reply, tail = clean(buffer).decode().partition("reply")
        if self.is_bound and reply and not (head + tail).strip():
            self._head, self._cut = head, 2 - len(tail)

    def _sandbox_text(self) -> str:
        return self._head + self._without_prompt(self.sandbox.reply().decode("latin-1"))

    def _without_prompt(self, text: str) -> str:
        body = text.rstrip(" ")
        if not body.endswith(">"):
            return text
        body = body.rstrip(">")
        return body[: len(body) - self._cut] if body.endswith("\n") else body.removesuffix(" ")

    def _open(self, seed: int) -> Reply:
        text = self._frotz.start(seed)
        return Reply(self._frotz.snapshot(), self._without_prompt(text))

    def _on_frotz(self, snapshot: Snapshot, command: str, seed: int | None) -> Reply | None:
        frotz = self._frotz
        if seed not in (None, frotz.seed):
            frotz.start(seed)
        frotz.restore(snapshot)
        text = frotz.run(command)
        if frotz.halted and not frotz.quit:
            return None
        if not (self.is_bound or snapshot.wants_key):
            text = text.partition("\n")[2]  # The last prompt, and before version 4 the status line.
        elif snapshot.prompt.strip():
            text = text.removeprefix(snapshot.prompt.decode("latin-1"))
        return Reply(frotz.snapshot(), self._without_prompt(text), frotz.quit)
