"""The error that the command line shows as one line, without a traceback."""

_LONGEST = 800


class UserError(ValueError):
    """Bad input or a missing resource. The message names the cause and, where it can, the remedy."""

    def __init__(self, message: str) -> None:
        # A message that quotes its input can be of any length. The place comes first, and the remedy last.
        half = _LONGEST // 2
        super().__init__(message if len(message) <= _LONGEST else f"{message[:half]}…{message[1 - half :]}")
