"""Turns what a person or a language model types into a command that a story can read."""

import re
import unicodedata

from abstract_play.support.errors import UserError

MAX_COMMAND_LENGTH = 197
# NFKD leaves these as they are. Frotz would read a backslash as one of its own escapes.
_PLAIN = {
    "'": "\u2018\u2019\u201a\u02bc`",
    '"': "\u201c\u201d\u201e\xab\xbb",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2212",
}
_PLAIN |= {" ": "\\", "ss": "\xdf", "ae": "\xe6\xc6", "oe": "\u0153\u0152", "o": "\xf8\xd8"}
_TABLE = {ord(letter): plain for plain, letters in _PLAIN.items() for letter in letters}
_CLEAN = re.compile(r"[!-\[\]-_a-~]+(?: [!-\[\]-_a-~]+)*| ?")


def typable(command: str) -> str:
    """The first line that is not blank, in printable ASCII and cut to length. One space is kept, as the space bar."""
    if not isinstance(command, str):
        raise UserError(f"A command is a string, not {type(command).__name__}.")
    if len(command) <= MAX_COMMAND_LENGTH and _CLEAN.fullmatch(command):
        return str(command)
    lines = command.lstrip()[: 8 * MAX_COMMAND_LENGTH].splitlines() or [""]
    words = unicodedata.normalize("NFKD", lines[0].translate(_TABLE)).translate(_TABLE).split()
    return " ".join(filter(None, (re.sub(r"[^!-~]", "", word) for word in words)))[:MAX_COMMAND_LENGTH].rstrip()
