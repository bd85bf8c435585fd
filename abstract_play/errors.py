"""The error that the command line shows as one line, without a traceback."""


class UserError(ValueError):
    """Bad input or a missing resource. The message names the cause and, where it can, the remedy."""
