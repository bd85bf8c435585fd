"""Gives each word and each distinct text an id, once, so that everything downstream handles integers."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

UNKNOWN, END = 0, 1
# A decoder's first input says which kind of text to write. The tokeniser splits "<", so no game can print these.
START_MARKERS = (2, 3, 4, 5)
_RESERVED = ("<unknown>", "<end>", "<start 0>", "<start 1>", "<start 2>", "<start 3>")
_WORD = re.compile(r"\w+|[^\w\s]")


class Lists:
    """Distinct lists of integers, stored end to end. List `i` is `values[offsets[i]:offsets[i + 1]]`; 0 is empty."""

    def __init__(self) -> None:
        self._values = np.zeros(1024, np.int32)
        self._offsets = np.zeros(1024, np.int32)
        self._ids = {b"": 0}

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: int) -> np.ndarray:
        return self._values[self._offsets[index] : self._offsets[index + 1]]

    @property
    def offsets(self) -> np.ndarray:
        """Where each list starts in `values`, and where the last ends."""
        return self._offsets[: len(self) + 1]

    @property
    def values(self) -> np.ndarray:
        """Every list, end to end."""
        return self._values[: self._offsets[len(self)]]

    def lengths(self, indices: np.ndarray) -> np.ndarray:
        """The lengths of these lists."""
        return self._offsets[indices + 1] - self._offsets[indices]

    def join(self, indices: np.ndarray) -> np.ndarray:
        """These lists, end to end."""
        lengths = self.lengths(indices)
        shifts = self._offsets[indices] - (np.cumsum(lengths) - lengths)
        return self._values[np.arange(lengths.sum()) + np.repeat(shifts, lengths)]

    def add(self, values: Sequence[int] | np.ndarray) -> int:
        """Returns the id of this list, storing it if it is new."""
        array = np.asarray(values, np.int32)
        count = len(self)
        index = self._ids.setdefault(array.tobytes(), count)
        if index == count:
            start = self._offsets[index]
            stop = start + len(array)
            self._values, self._offsets = _with_room(self._values, stop), _with_room(self._offsets, index + 2)
            self._values[start:stop], self._offsets[index + 1] = array, stop
        return index

    def keep_only(self, indices: np.ndarray, renamed: np.ndarray | None = None) -> np.ndarray:
        """Drops every other list, and returns each old id's new one. Each value `v` becomes `renamed[v]`."""
        kept, new_ids = Lists(), np.zeros(len(self), np.int32)
        for index in np.unique(indices):
            new_ids[index] = kept.add(self[index] if renamed is None else renamed[self[index]])
        self._values, self._offsets, self._ids = kept._values, kept._offsets, kept._ids
        return new_ids

    def state_dict(self) -> dict[str, np.ndarray]:
        """Copies of `values` and `offsets`."""
        return {"values": self.values.copy(), "offsets": self.offsets.copy()}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        """Fills an empty store from a `state_dict`, with the same ids."""
        for values in np.split(state["values"], state["offsets"][1:-1]):
            self.add(values)


def _with_room(array: np.ndarray, size: int) -> np.ndarray:
    return array if size <= len(array) else np.pad(array, (0, size))


class TextStore:
    """A vocabulary that grows as the game prints new words, and the texts seen so far as lists of word ids."""

    def __init__(self, max_words: int, max_vocabulary: int, vocabulary: Iterable[str] = _RESERVED) -> None:
        self.max_words, self.max_vocabulary = max_words, max_vocabulary
        self.word_ids = {word: index for index, word in enumerate(vocabulary)}
        self.texts = Lists()
        self.counts = {"texts_read": 0, "texts_cut": 0, "unknown_words": 0}
        self._read = lru_cache(maxsize=8192)(self._tokenise)

    def add(self, text: str) -> int:
        """Returns the id of `text`. Case and spacing do not tell texts apart."""
        index, cut, unknown = self._read(text)
        self.counts["texts_read"] += 1
        self.counts["texts_cut"] += cut
        self.counts["unknown_words"] += unknown
        return index

    def keep_only(self, texts: np.ndarray) -> np.ndarray:
        """Drops every other text, and returns each old id's new one. The vocabulary stays."""
        self._read.cache_clear()
        return self.texts.keep_only(texts)

    def frozen(self) -> "TextStore":
        """An empty store with this vocabulary and no room for more, so that evaluation leaves training as it was."""
        return TextStore(self.max_words, len(self.word_ids), self.word_ids)

    def _tokenise(self, text: str) -> tuple[int, bool, int]:
        words = _WORD.findall(text.lower())
        ids = [self._word_id(word) for word in words[: self.max_words]]
        return self.texts.add(ids), len(words) > self.max_words, ids.count(UNKNOWN)

    def _word_id(self, word: str) -> int:
        if len(self.word_ids) < self.max_vocabulary:
            return self.word_ids.setdefault(word, len(self.word_ids))
        return self.word_ids.get(word, UNKNOWN)
