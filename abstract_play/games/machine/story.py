"""Reads a Z-machine story file: its header, text and dictionary (Z-Machine Standard 1.1, sections 3, 11 and 13)."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from abstract_play.support.errors import UserError

MAX_STORY_BYTES = 512 * 1024
_MOST_CHUNKS = 2**16
_LENGTH_UNIT = {3: 2, 4: 4, 5: 4, 8: 8}
_ALPHABETS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ \n0123456789.,!?_#'\"/\\-:()"


def word_at(data: bytes, address: int) -> int:
    """The big-endian 16-bit number at an address."""
    return data[address] << 8 | data[address + 1]


def read_story_bytes(path: Path) -> bytes:
    """Returns the story in a story file or a Blorb file, or refuses it. Frotz would crash on most of these faults."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_STORY_BYTES + 1)
            data = _unwrapped(file, path) if data[:4] + data[8:12] == b"FORMIFRS" else data
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if data[:4] == b"Glul":
        raise UserError(f"{path} is a Glulx story. Only Z-machine stories can be played.")
    if not 64 <= len(data) <= MAX_STORY_BYTES or data[0] not in _LENGTH_UNIT:
        raise UserError(f"{path} is not a Z-machine story file of version 3, 4, 5 or 8, of at most 512 KiB.")
    length = word_at(data, 0x1A) * _LENGTH_UNIT[data[0]]
    if length > len(data):
        raise UserError(f"{path} is damaged: it has {len(data)} of its {length} bytes.")
    # The earliest files record neither a length nor a checksum.
    if length and sum(data[64:length]) & 0xFFFF != word_at(data, 0x1C):
        raise UserError(f"{path} is damaged: its checksum is wrong.")
    start, dictionary, objects, variables, static = (word_at(data, at) for at in (0x06, 0x08, 0x0A, 0x0C, 0x0E))
    in_file = all(64 <= address < (length or len(data)) for address in (start, dictionary, static))
    if not (in_file and 64 <= objects < static and 64 <= variables < static) or (data[0] == 3 and data[1] & 1):
        raise UserError(f"{path} is damaged: its header points outside the file.")
    return data


def _unwrapped(blorb: BinaryIO, path: Path) -> bytes:
    """The story in a Blorb file, which is a series of chunks, each with its kind and its length."""
    blorb.seek(12)
    for _ in range(_MOST_CHUNKS):
        kind, length = blorb.read(4), int.from_bytes(blorb.read(4))
        if kind in (b"ZCOD", b"GLUL"):
            return blorb.read(min(length, MAX_STORY_BYTES + 1))
        if not kind:
            break
        blorb.seek(length + length % 2, os.SEEK_CUR)
    raise UserError(f"{path} is a Blorb file with no Z-machine story in it.")


class StoryFile(NamedTuple):
    """A story file that has been found and checked."""

    name: str
    path: Path
    sha256: str


@dataclass(frozen=True)
class Word:
    """A dictionary entry. What `data` means is up to the compiler: see `grammar.py`."""

    text: str
    address: int
    data: bytes


class Story:
    """A story file's bytes, with its header and dictionary read."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.version = data[0]
        self.object_table = word_at(data, 0x0A)
        self.globals = word_at(data, 0x0C)
        self.static = word_at(data, 0x0E)
        # Infocom's serial numbers are dates in the 1980s. ZILF signs its files and writes the same tables.
        self.is_infocom = data[0x12:0x13] == b"8" or data[0x3C:0x40] == b"ZAPF"
        table = word_at(data, 0x34) if self.version >= 5 else 0
        self.alphabets = data[table : table + 78].decode("latin-1") if table else _ALPHABETS
        self.word_length = 6 if self.version == 3 else 9
        self.words = self._read_dictionary()
        # Infocom's and Inform's dictionaries give each word's part of speech. A home-made parser's need not.
        self.marks_verbs = any(word.data[0] & (0x40 if self.is_infocom else 1) for word in self.words.values())

    def lookup(self, typed: str) -> Word | None:
        """The entry that the parser would match. It keeps only the first letters, and a symbol takes two places."""
        if not typed.isalpha():
            while sum(1 if letter.isalpha() else 2 for letter in typed) > self.word_length:
                typed = typed[:-1]
        return self.words.get(typed[: self.word_length])

    def decode(self, address: int, max_words: int, *, abbreviations: bool = True) -> str:
        """The text at an address, from at most `max_words` 16-bit words."""
        codes: list[int] = []
        for at in range(address, address + 2 * max_words, 2):
            packed = word_at(self.data, at)
            codes += packed >> 10 & 31, packed >> 5 & 31, packed & 31
            if packed & 0x8000:
                break
        text, shift, rest = "", 0, iter(codes)
        for code in rest:
            if code == 0:
                text += " "
            elif code <= 3:
                entry = word_at(self.data, 0x18) + 2 * (32 * (code - 1) + next(rest, 0))
                text += self.decode(2 * word_at(self.data, entry), 32, abbreviations=False) if abbreviations else ""
            elif shift == 2 and code == 6:
                high, low = next(rest, 0), next(rest, None)
                text += "" if low is None else chr(high << 5 | low)
            elif code >= 6:
                text += self.alphabets[26 * shift + code - 6]
            shift = code - 3 if code in (4, 5) else 0
        return text

    def _read_dictionary(self) -> dict[str, Word]:
        at = word_at(self.data, 0x08)
        at += 1 + self.data[at]
        size, count, text_bytes = self.data[at], word_at(self.data, at + 1), self.word_length * 2 // 3
        if size < text_bytes or at + 3 + count * size > min(len(self.data), 2**16):
            raise IndexError("the dictionary runs past the memory that a story can address")
        words = (
            Word(
                self.decode(entry, text_bytes // 2).rstrip(),
                entry,
                self.data[entry + text_bytes : entry + size] or b"\0",
            )
            for entry in range(at + 3, at + 3 + count * size, size)
        )
        return {word.text: word for word in words}
