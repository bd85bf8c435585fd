"""Makes text from games and users fit for a terminal."""

import io
import sys
from functools import cache


def printable(text: str) -> str:
    """`text` without the control characters by which a game or a file name could drive the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def say(text: str) -> None:
    """Writes a line to standard error."""
    print(printable(text), file=sys.stderr, flush=True)


say_once = cache(say)


def prepare_program() -> None:
    """For a program's start. Standard output then escapes what the locale cannot write, as standard error does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
