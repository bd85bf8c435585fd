"""The error that the command line shows as one line, without a traceback."""

import os
import re

_LONGEST = 800


class UserError(ValueError):
    """Bad input or a missing resource. The message names the cause and, where it can, the remedy."""

    def __init__(self, message: str) -> None:
        # A message that quotes its input can be of any length. The place comes first, and the remedy last.
        half = _LONGEST // 2
        super().__init__(message if len(message) <= _LONGEST else f"{message[:half]}…{message[1 - half :]}")


def cause_of(error: BaseException) -> str:
    """A few words on why reading, writing or allocating failed."""
    if isinstance(error, MemoryError):
        return "out of memory" + f" ({error})" * bool(str(error))
    code = re.search(r"os_error_code='(\d+)'", str(error))  # as TensorStore words it
    return os.strerror(int(code[1])) if code else getattr(error, "strerror", None) or str(error)[:200]


def one_line(error: BaseException) -> str:
    """What a user is told of an error that stops a command or a run."""
    return " ".join((cause_of(error) if isinstance(error, MemoryError) else str(error)).split())
