"""Finds a story's score by what it prints in reply to `score`. Jericho's bindings often read another variable."""

import re
from typing import NamedTuple

from abstract_play.games.machine.interpreter import Interpreter
from abstract_play.games.machine.snapshot import Snapshot
from abstract_play.games.machine.story import Story, word_at

_MARKER = 12345
_NUMBER = r"(?<![\d:.])(-?\d{1,5})(?![\d:])"
_MAXIMUM = re.compile(r"(?i)\b(?:out of|possible|total of|maximum of|su|sur|von)\D{0,20}(\d+)")
_STATED = re.compile(
    rf"(?i)\bscored?(?: is| of| would be)?:? {_NUMBER}(?! (?:turn|move))|{_NUMBER} (?:points? )?out of"
)
_DENIAL = re.compile(r"(?i)\bno (?:\w+ )?scor")
_NOT_A_SCORE = re.compile(rf"(?i){_MARKER}\w* (?:turn|move|minute)|(?:turn|move)s?:? {_MARKER}|\berror\b|run-time")


class ScoreSource(NamedTuple):
    """Where a story keeps its score. With neither an address nor `is_computed`, it states none."""

    address: int | None = None
    is_computed: bool = False  # No variable holds it, so the story must be asked.
    maximum: int | None = None


def stated_score(text: str) -> int | None:
    """The score that a text states, if any."""
    found = _STATED.search(text)
    return found and int(found[1] or found[2])


def find_score(story: Story, interpreter: Interpreter, start: Snapshot) -> ScoreSource:
    """The score is the variable that `score` prints back when it is changed, and that waiting leaves alone.

    Failing that, it is the number that `score` states, or the variable that the status line calls the score.
    """
    reply, waited, found = _reply_to_score(interpreter, start), interpreter.play(start, "wait"), []
    maximum = (int(shown[1]) or None) if (shown := _MAXIMUM.search(reply)) else None
    shown_above, has_none = [], _DENIAL.search(reply)
    for at in range(story.globals, min(story.globals + 480, story.static - 1), 2):
        value = word_at(start.ram, at)
        if value == 0 or str(value) in reply:
            marked = start._replace(ram=start.ram[:at] + _MARKER.to_bytes(2) + start.ram[at + 2 :])
            echo = interpreter.ask(marked, "score", on_frotz=False)
            is_maximum = (shown := _MAXIMUM.search(echo)) and int(shown[1]) == _MARKER
            is_steady = waited is None or value == word_at(waited.snapshot.ram, at)
            if str(_MARKER) in echo and not (is_maximum or _NOT_A_SCORE.search(echo)):
                found += [(not is_steady, echo.index(str(_MARKER)), at)] * (is_steady or stated_score(echo) == _MARKER)
            if not (found or has_none or interpreter.is_bound):
                shown_above += [at] * (f"Score: {_MARKER}" in interpreter.whole_screen(marked, "wait"))
    if story.version == 3 and not story.data[1] & 2:  # The status line shows this one, unless it has the time.
        return ScoreSource(story.globals + 2, maximum=maximum)
    if found:
        return ScoreSource(min(found)[2], maximum=maximum)
    if stated_score(reply) is not None:
        return ScoreSource(is_computed=True, maximum=maximum)
    return ScoreSource(next(iter(shown_above), None), maximum=maximum)


def _reply_to_score(interpreter: Interpreter, start: Snapshot) -> str:
    """With what follows Enter, if the story pauses first."""
    if (reply := interpreter.play(start, "score")) is None:
        return ""
    return reply.text + ("" if reply.snapshot.sp == start.sp else interpreter.ask(reply.snapshot, ""))
