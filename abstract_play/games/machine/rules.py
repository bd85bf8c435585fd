"""What the story file does not label: the score, the endings and the player.

Jericho's bindings say this for the suite. For any other story, experiments on its first prompt find it out.
"""

import hashlib
import re
from ctypes import c_int, create_string_buffer
from typing import Protocol

from jericho.defines import BINDINGS_DICT

from abstract_play.games.machine.emulator import Emulator, Snapshot
from abstract_play.games.machine.objects import ObjectTable
from abstract_play.games.machine.story import Story, word_at
from abstract_play.support.errors import UserError

_FINAL_QUESTION = re.compile(r"(?=.*restart)(?=.*restore)(?=.*quit).*(?:would you like|do you wish|type restart)")
_MAX_SCORE = re.compile(r"(?:out of|possible|total of|maximum of)\D{0,20}(\d+)", re.IGNORECASE)
_MARKER = 12345


class Rules(Protocol):
    """How to read the score and the endings of one story."""

    player: int
    max_score: int | None
    scored: bool

    def score(self, emulator: Emulator) -> int:
        """The present score."""

    def ended(self, emulator: Emulator, reply: str) -> bool:
        """Whether the game is over, after it has printed `reply`."""

    def progress(self, emulator: Emulator) -> bytes:
        """Variables known to mark progress that the objects do not show."""


def jericho_bindings(story: Story) -> dict:
    """Jericho's record of a suite game, or an empty one."""
    return BINDINGS_DICT.get(hashlib.md5(story.data, usedforsecurity=False).hexdigest(), {})


def find_rules(story: Story, objects: ObjectTable, scratch: Emulator) -> Rules:
    """The rules from Jericho's bindings if it has them, and else from experiments on `scratch`."""
    bound = c_int.in_dll(scratch.lib, "ROM_IDX").value != 0
    return _BoundRules(scratch) if bound else _InferredRules(story, objects, scratch)


class _BoundRules:
    scored = True

    def __init__(self, scratch: Emulator) -> None:
        self.player: int = scratch.lib.get_self_object_num()
        self.max_score: int | None = scratch.lib.get_max_score()

    def score(self, emulator: Emulator) -> int:
        return emulator.lib.get_score()

    def ended(self, emulator: Emulator, reply: str) -> bool:
        return bool(emulator.quit or emulator.lib.game_over() or emulator.lib.victory())

    def progress(self, emulator: Emulator) -> bytes:
        values = create_string_buffer(emulator.lib.get_special_ram_size() + 1)
        emulator.lib.get_special_ram(values)
        return values.raw


class _InferredRules:
    def __init__(self, story: Story, objects: ObjectTable, scratch: Emulator) -> None:
        self._story, self._objects, self._scratch = story, objects, scratch
        self._globals = range(story.globals, min(story.globals + 480, story.static - 1), 2)
        self._start = self._first_prompt()
        self._score_address, self.max_score = self._find_score()
        self.scored = self._score_address is not None
        self.player = self._find_player()
        scratch.restore(self._start)

    def score(self, emulator: Emulator) -> int:
        at = self._score_address
        return 0 if at is None else int.from_bytes(emulator.ram()[at : at + 2], signed=True)

    def ended(self, emulator: Emulator, reply: str) -> bool:
        asks = "quit" in (text := reply.lower()) and _FINAL_QUESTION.match(" ".join(text.split())[-400:])
        return bool(emulator.quit or emulator.lib.game_over() or asks)

    def progress(self, emulator: Emulator) -> bytes:
        return b""

    def _reply(self, snapshot: Snapshot, command: str) -> str:
        self._scratch.restore(snapshot)
        return self._scratch.run(command)

    def _first_prompt(self) -> Snapshot:
        """Passes title pages and opening questions, to the first prompt that takes commands."""
        snapshot = self._scratch.snapshot()
        for answer in ("", "", "no", "", "", "yes", "", "1", "", "", "", ""):
            if not snapshot.wants_key and self._reply(snapshot, "look") != self._reply(snapshot, "inventory"):
                return snapshot
            self._reply(snapshot, answer)
            snapshot = self._scratch.snapshot()
        raise UserError("it never reaches a prompt that takes `look` and `inventory`")

    def _find_score(self) -> tuple[int | None, int | None]:
        """The score is the variable that `score` prints back when it is changed, and that waiting leaves alone."""
        start = self._start
        reply = self._reply(start, "score")
        printed = {int(number) & 0xFFFF for number in re.findall(r"-?\d{1,5}", reply)}
        maximum = _MAX_SCORE.search(reply)
        self._reply(start, "wait")
        waited, found = self._scratch.ram(), []
        for at in self._globals:
            if word_at(start.ram, at) in printed and word_at(start.ram, at) == word_at(waited, at):
                marked = start._replace(ram=start.ram[:at] + _MARKER.to_bytes(2) + start.ram[at + 2 :])
                echo = self._reply(marked, "score")
                is_maximum = (shown := _MAX_SCORE.search(echo)) and int(shown[1]) == _MARKER
                if re.search(rf"(?i)scor[^.\d]*{_MARKER}|{_MARKER} point", echo) and not is_maximum:
                    found.append((echo.index(str(_MARKER)), at))
        if self._story.version == 3 and not self._story.data[1] & 2:
            found = [(0, self._story.globals + 2)]  # the status line shows this one, unless that flag makes it the hour
        return (min(found)[1] if found else None), (int(maximum[1]) or None if maximum else None)

    def _find_player(self) -> int:
        """The player is the object whose contents `inventory` lists."""
        start, objects, scratch = self._start, self._objects, self._scratch
        variables = [word_at(start.ram, at) for at in self._globals]
        numbers = range(1, objects.count + 1)
        suspects = [n for n in dict.fromkeys([*variables, *numbers]) if n in numbers and objects.parent(start.ram, n)]
        props = [n for n in numbers if objects.nouns[n] and not objects.children(start.ram, n)]
        usual = self._reply(start, "inventory")

        def shows(prop: int, holder: int) -> bool:
            scratch.restore(start)
            scratch.lib.teleport_obj(prop, holder)
            return scratch.run("inventory") != usual and not scratch.halted

        # The player may be among the props, and moving the player anywhere changes the reply.
        sample = props[len(props) // 2 :][:: max(1, len(props) // 8)]
        sample = [prop for prop in sample if not all(shows(prop, other) for other in props[-3:] if other != prop)]
        for suspect in suspects[:200]:
            for prop in sample:
                if prop != suspect and suspect not in objects.ancestors(start.ram, prop) and shows(prop, suspect):
                    holders = objects.ancestors(start.ram, suspect)
                    if holders and self._lists_only_its_own(holders[0], prop, usual):
                        return suspect
        raise UserError("`inventory` does not show which object is the player")

    def _lists_only_its_own(self, holder: int, prop: int, usual: str) -> bool:
        """False for a bag in the player's hands, whose holder shows the prop too."""
        self._scratch.restore(self._start)
        self._scratch.lib.teleport_obj(prop, holder)
        return self._scratch.run("inventory")[:200] == usual[:200]
