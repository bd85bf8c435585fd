"""The object table: where each object is, its attributes, and the words that name it (Standard 1.1, section 12)."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from abstract_play.games.machine.story import Story, Word, word_at


class ObjectTable:
    """The layout, names and properties of a story's objects. They count from 1, so lists have an unused entry 0."""

    def __init__(self, story: Story) -> None:
        small = story.version == 3
        self._story = story
        self.attribute_bytes, self._link, self.entry_bytes = (4, 1, 9) if small else (6, 2, 14)
        self.parent_columns = slice(self.attribute_bytes, self.attribute_bytes + self._link)
        self.start = story.object_table + (62 if small else 126)
        # No count is stored: the entries end where the first property table begins.
        tables, limit = [], story.static
        self.end = self.start
        while self.end + self.entry_bytes <= limit:
            table = word_at(story.data, self.end + self.entry_bytes - 2)
            if not self.end + self.entry_bytes <= table < len(story.data):
                break
            tables.append(table)
            limit = min(limit, table)
            self.end += self.entry_bytes
        self.count = len(tables)
        self.short_names = ["", *(story.decode(table + 1, min(story.data[table], 32)) for table in tables)]
        # For each object, property number -> the addresses of its value.
        self.properties = [{}, *(dict(self._read_properties(table)) for table in tables)]
        if sum(len(value) for table in self.properties for value in table.values()) > 2**16:
            raise IndexError("the properties overlap")
        self.nouns, self.adjectives = self._read_names()

    def entries(self, ram: bytes | bytearray) -> NDArray[np.uint8]:
        """[count, entry_bytes]: attributes, parent, sibling, child, property table."""
        return np.frombuffer(ram, np.uint8, self.end - self.start, self.start).reshape(-1, self.entry_bytes)

    def attributes(self, ram: bytes, number: int) -> int:
        """An object's attributes, as bits."""
        at = self.start + (number - 1) * self.entry_bytes
        return int.from_bytes(ram[at : at + self.attribute_bytes])

    def parent(self, ram: bytes, number: int) -> int:
        """The object that holds this one, or 0."""
        return self._relative(ram, number, 0)

    def children(self, ram: bytes, number: int) -> list[int]:
        """The objects that this one holds directly."""
        found: list[int] = []
        child = self._relative(ram, number, 2)
        # Game bugs can tie the tree into a loop.
        while child and child not in found:
            found.append(child)
            child = self._relative(ram, child, 1)
        return found

    def ancestors(self, ram: bytes, number: int) -> list[int]:
        """The objects that hold this one, innermost first."""
        found: list[int] = []
        while (number := self.parent(ram, number)) and number not in found:
            found.append(number)
        return found

    def _relative(self, ram: bytes, number: int, field: int) -> int:
        if not number:
            return 0
        at = self.start + (number - 1) * self.entry_bytes + self.attribute_bytes + field * self._link
        relative = ram[at] if self._link == 1 else ram[at] << 8 | ram[at + 1]
        return relative if relative <= self.count else 0

    def _read_properties(self, table: int) -> Iterator[tuple[int, range]]:
        data = self._story.data
        at = table + 1 + 2 * data[table]
        for _ in range(63):
            head = data[at]
            if head == 0:
                return
            if self._story.version == 3:
                number, size = head & 31, (head >> 5) + 1
            elif head & 0x80:
                at += 1
                number, size = head & 63, data[at] & 63 or 64
            else:
                number, size = head & 63, 2 if head & 0x40 else 1
            yield number, range(at + 1, at + 1 + size)
            at += 1 + size

    def _read_names(self) -> tuple[list[list[Word]], list[list[Word]]]:
        """Inform lists all of an object's words in property 1. Infocom's numbers vary, so they are found by content."""
        story, data = self._story, self._story.data
        by_address = {word.address: word for word in story.words.values()}

        def words_in(value: range) -> list[Word]:
            addresses = (word_at(data, at) for at in value[:-1:2])
            return [by_address[address] for address in addresses if address in by_address]

        if not story.is_infocom:
            return [words_in(table.get(1, range(0))) for table in self.properties], [[] for _ in self.properties]
        adjective_ids = {infocom_value(word, 0x20, 2): word for word in story.words.values() if word.data[0] & 0x20}

        def adjectives_in(value: range) -> list[Word]:
            if story.version > 3:
                return [word for word in words_in(value) if word.data[0] & 0x20]
            return [adjective_ids[data[at]] for at in value if data[at] in adjective_ids]

        noun_votes: Counter[int] = Counter()
        adjective_votes: Counter[int] = Counter()
        for name, table in zip(self.short_names, self.properties, strict=True):
            spelt = [story.lookup(part) for part in name.lower().split()]
            for number, value in table.items():
                noun_votes[number] += any(word in spelt[-1:] for word in words_in(value))
                adjective_votes[number] += any(word in spelt[:-1] for word in adjectives_in(value))
        noun = max(noun_votes, key=noun_votes.__getitem__, default=0)
        adjective_votes.pop(noun, None)
        adjective = max(adjective_votes, key=adjective_votes.__getitem__, default=0)
        return (
            [words_in(table.get(noun, range(0))) for table in self.properties],
            [adjectives_in(table.get(adjective, range(0))) for table in self.properties],
        )


def infocom_value(word: Word, flag: int, first: int) -> int:
    """An Infocom word's value for the part of speech `flag`, or 0. Its low bits say which of two values is first."""
    if not word.data[0] & flag:
        return 0
    return word.data[1] if word.data[0] & 3 == first or len(word.data) < 3 else word.data[2]
