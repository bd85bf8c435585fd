"""Reads a story's score and endings: by experiments on the story, and from Jericho's bindings where it has them."""

import hashlib
import re
from ctypes import POINTER, byref, c_int, c_uint16

from jericho.defines import BINDINGS_DICT

from abstract_play.games.machine.emulator import Emulator
from abstract_play.games.machine.interpreter import Interpreter
from abstract_play.games.machine.objects import ObjectTable
from abstract_play.games.machine.player import find_player
from abstract_play.games.machine.scores import find_score, stated_score
from abstract_play.games.machine.snapshot import Snapshot
from abstract_play.games.machine.story import Story

_FINAL_QUESTION = re.compile(r"(?=.*restart)(?=.*quit).*(?:would \w+ like|do you w(?:ish|ant)|type restart)")
_VICTORY = re.compile(r"(?i)\*\*\s*(?:you have won|you win|victory)")
_DEFEAT = re.compile(r"(?i)\*\*\s*you(?: have)? (?:died|lost|lose|failed)")
_COUNT_DOWN = {"afflicted"}  # The aim is a low rating. As in Jericho, the score is its negative.


def jericho_bindings(story: Story) -> dict:
    """Jericho's record of a suite game, or an empty one."""
    return BINDINGS_DICT.get(hashlib.md5(story.data, usedforsecurity=False).hexdigest(), {})


class Rules:
    """Who the player is, and how to read the score and the endings from the result that an `Emulator` holds."""

    def __init__(
        self, story: Story, objects: ObjectTable, interpreter: Interpreter, scratch: Emulator, start: Snapshot
    ) -> None:
        lib, self._interpreter, is_bound = scratch.lib, interpreter, interpreter.is_bound
        self._address, self._is_computed, self.max_score = find_score(story, interpreter, start)
        if is_bound and self._is_computed:  # Jericho's variable is cheaper, unless it is already wrong.
            scratch.restore(start)
            self._is_computed = lib.get_score() != self.asked_score(start, "", has_ended=False)
        self._sign = -1 if jericho_bindings(story).get("name") in _COUNT_DOWN else 1
        self.scored = is_bound or self._is_computed or self._address is not None
        if is_bound and (self._address is None or self.max_score):
            self.max_score = lib.get_max_score()  # Without a stated maximum, Jericho's is only its walkthrough's.
        self.player: int = (
            lib.get_self_object_num() if is_bound else find_player(story, objects, interpreter, scratch, start)
        )
        lib.get_ram_addrs.restype = POINTER(c_uint16)
        addresses = lib.get_ram_addrs(byref(count := c_int()))
        self._marks = [addresses[index] for index in range(count.value)]

    def score(self, emulator: Emulator, ram: bytes) -> int | None:
        """The score in `ram`, or None if it is computed and only `asked_score` can tell."""
        if (at := self._address) is not None:
            return self._sign * int.from_bytes(ram[at : at + 2], signed=True)
        return None if self._is_computed else emulator.lib.get_score()

    def asked_score(self, snapshot: Snapshot, reply: str, has_ended: bool) -> int | None:
        """A computed score. None while the story waits for an answer."""
        return stated_score(reply if has_ended else self._interpreter.ask(snapshot, "score"))

    def ended(self, emulator: Emulator, reply: str) -> bool:
        """Whether the game is over, after it has printed `reply`."""
        asks = "quit" in (text := reply.lower()) and _FINAL_QUESTION.match(" ".join(text.split())[-400:])
        return bool(emulator.quit or asks or emulator.lib.game_over() or emulator.lib.victory())

    def won(self, emulator: Emulator, reply: str, score: int) -> bool:
        """Whether an ending is a victory: it says so, or comes with the whole score."""
        has_all = self.max_score is not None and score >= self.max_score and not _DEFEAT.search(reply)
        return bool(emulator.lib.victory() or _VICTORY.search(reply) or has_all)

    def progress(self, ram: bytes) -> bytes:
        """The variables that Jericho's bindings single out, because they mark progress that objects do not show."""
        return bytes([ram[at] for at in self._marks if at < len(ram)])
