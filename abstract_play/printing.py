"""Makes text from games and users fit for a terminal."""


def printable(text: str) -> str:
    """`text` without the control characters by which a game or a file name could drive the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)
