"""Reads a task that a user has written."""

import tomllib
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from abstract_play.hints import data
from abstract_play.hints.goals import GOALS, NEW_GAME, Goal, Task
from abstract_play.hints.words import MAX_WORDS, plain
from abstract_play.support.errors import UserError
from abstract_play.support.validation import checked

_MOST_BYTES = 2**16


def read_task(path: Path) -> Task:
    """The task in a TOML file. A mistake is refused with the remedy."""
    if not path.is_file():
        raise UserError(
            f"There is no task file at {str(path)!r}. A task is a file, or a number from 1 to {len(GOALS)}."
        )
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(f"{path} is not a task file: it is larger than {_MOST_BYTES // 1024} KiB.")
    try:
        table = _table(tomllib.loads(path.read_text("utf-8-sig")), "the file", ("start", "goal", "hint"))
        names = [field.name for field in fields(Goal) if field.default is MISSING]
        optional = [field.name for field in fields(Goal) if field.default is not MISSING]
        goal = Goal(**_table(table["goal"], "[goal]", tuple(names), tuple(optional)))
        hint = plain(checked("hint", table["hint"], str, {}))
        if not 0 < len(hint.split()) <= MAX_WORDS:
            raise UserError(f"the hint must have 1 to {MAX_WORDS} words, not {len(hint.split())}")
        start = _start(table["start"])
    except UnicodeDecodeError:
        raise UserError(f"Save {path} as UTF-8: it is in another encoding.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"Mend {path}: it is not TOML. {error}.") from None
    except UserError as error:
        raise UserError(f"Mend {path}: {error}.") from None
    except ValueError:  # Python neither reads nor prints such a number.
        raise UserError(f"Mend {path}: a number has thousands of digits.") from None
    return Task(path.stem, (data.start_state(start) if isinstance(start, str) else start,), goal, hint)


def _table(table: Any, name: str, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> dict[str, Any]:
    """`table` with its keys in lower case."""
    if not isinstance(table, dict):
        raise UserError(f"{name} must be a table with {', '.join(required)}")
    folded = {key.strip().lower(): value for key, value in table.items()}
    if len(folded) < len(table):
        raise UserError(f"{name} has one key twice, in different letter cases")
    if unknown := folded.keys() - {*required, *optional}:
        raise UserError(f"{name} takes {', '.join(required + optional)}, but not {min(unknown)!r}")
    if missing := [key for key in required if key not in folded]:
        raise UserError(f"{name} lacks {missing[0]}")
    return folded


def _start(start: Any) -> bytes | str:
    """RAM, or the name of a start state."""
    typed = "".join(str(start).lower().split())
    if typed == "newgame":
        return NEW_GAME
    if len(typed) == 2 * data.RAM_SIZE and set(typed) <= set("0123456789abcdef"):
        return bytes.fromhex(typed)
    if typed in map(str, GOALS):
        return GOALS[int(typed)][0]
    raise UserError(
        f'start must be "new game", a goal\'s number from 1 to {len(GOALS)}, or {data.RAM_SIZE} bytes of RAM in hex'
    )
