"""Gives each word and each distinct text an id, once, so that everything downstream handles integers."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from abstract_play.nn.frozen import Embedder

UNKNOWN, END = 0, 1
# A decoder's first input says which kind of text to write. The tokeniser splits "<", so no game can print these.
START_MARKERS = (2, 3, 4, 5)
_RESERVED = ("<unknown>", "<end>", "<start 0>", "<start 1>", "<start 2>", "<start 3>")
_WORD = re.compile(r"\w+|[^\w\s]")


class Lists:
    """Distinct lists of integers, stored end to end. List `i` is `values[offsets[i]:offsets[i + 1]]`; 0 is empty.

    Each has a number in `tags`. Equal lists with different tags are distinct.
    """

    def __init__(self) -> None:
        self._values = np.zeros(1024, np.int32)
        self._offsets = np.zeros(1024, np.int32)
        self._tags = np.zeros(1024, np.int32)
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

    @property
    def tags(self) -> np.ndarray:
        """Each list's tag."""
        return self._tags[: len(self)]

    def lengths(self, indices: np.ndarray) -> np.ndarray:
        """The lengths of these lists."""
        return self._offsets[1:].take(indices) - self._offsets.take(indices)

    def join(self, indices: np.ndarray) -> np.ndarray:
        """These lists, end to end."""
        lengths = self.lengths(indices)
        places = (self._offsets[1:].take(indices) - lengths.cumsum()).repeat(lengths)
        return self._values.take(places + np.arange(len(places)))

    def add(self, values: Sequence[int] | np.ndarray, tag: int = 0) -> int:
        """Returns the id of this list, storing it if it is new."""
        array = np.asarray(values, np.int32)
        count = len(self)
        index = self._ids.setdefault(array.tobytes() + int(tag).to_bytes(5 * bool(tag)), count)
        if index == count:
            start = self._offsets[index]
            stop = start + len(array)
            self._values, self._offsets = _with_room(self._values, stop), _with_room(self._offsets, index + 2)
            self._tags = _with_room(self._tags, index + 1)
            self._values[start:stop], self._offsets[index + 1], self._tags[index] = array, stop, tag
        return index

    def keep_only(self, indices: np.ndarray, renamed: np.ndarray | None = None) -> np.ndarray:
        """Drops every other list, and returns each old id's new one. Each value `v` becomes `renamed[v]`."""
        kept, new_ids = Lists(), np.zeros(len(self), np.int32)
        for index in np.unique(indices):
            new_ids[index] = kept.add(self[index] if renamed is None else renamed[self[index]], int(self._tags[index]))
        vars(self).update(vars(kept))
        return new_ids

    def state_dict(self) -> dict[str, np.ndarray]:
        """Copies of `values`, `offsets` and `tags`."""
        return {"values": self.values.copy(), "offsets": self.offsets.copy(), "tags": self.tags.copy()}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        """Fills an empty store from a `state_dict`, with the same ids."""
        lists = np.split(state["values"], state["offsets"][1:-1])
        for values, tag in zip(lists, state.get("tags", [0] * len(lists)), strict=True):
            self.add(values, tag)


def _with_room(array: np.ndarray, size: int) -> np.ndarray:
    return array if size <= len(array) else np.pad(array, (0, size))


class TargetGroup(NamedTuple):
    """N texts for one decoder to write."""

    gru: int
    ids: np.ndarray  # [N]
    starts: np.ndarray  # [N] Which of the group's start states each begins from.
    markers: np.ndarray  # [N]
    weights: np.ndarray  # [N]

    def forced(self, texts: Lists) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Teacher forcing: each text reads its marker and words, and predicts its words and the end.

        Returns each step's input, target and weight, with the texts end to end, and each text's number of steps.
        """
        steps = texts.lengths(self.ids) + 1
        ends = steps.cumsum()
        wanted, is_word = np.full(ends[-1], END, np.uint32), np.ones(ends[-1], bool)
        is_word[ends - 1] = False
        wanted[is_word] = texts.join(self.ids)
        inputs = np.concatenate([wanted[-1:], wanted[:-1]])
        inputs[ends - steps] = self.markers
        return inputs, wanted, self.weights.astype(np.float32).repeat(steps), steps


class TextStore:
    """A vocabulary that grows as the game prints new words, and the texts seen so far as lists of word ids.

    With an `embedder`, each text's tag is its row there.
    """

    def __init__(
        self, max_words: int, max_vocabulary: int, vocabulary: Iterable[str] = (), embedder: Embedder | None = None
    ) -> None:
        self.max_words, self.max_vocabulary, self.embedder = max_words, max_vocabulary, embedder
        self.word_ids = {word: index for index, word in enumerate(vocabulary or _RESERVED)}
        self.texts = Lists()
        self.counts = {"texts_read": 0, "texts_cut": 0, "unknown_words": 0}
        self._read = lru_cache(maxsize=8192)(self._tokenise)

    def add(self, text: str) -> int:
        """Returns the id of `text`. Case and spacing do not tell texts apart, except for an embedder."""
        index, cut, unknown = self._read(text)
        self.counts["texts_read"] += 1
        self.counts["texts_cut"] += cut
        self.counts["unknown_words"] += unknown
        return index

    @property
    def vector_size(self) -> int:
        """The size D of the embedder's vectors, or 1 without one."""
        return self.embedder.vectors().shape[1] if self.embedder else 1

    def keep_only(self, texts: np.ndarray) -> np.ndarray:
        """Drops every other text, and returns each old id's new one. The vocabulary stays."""
        self._read.cache_clear()
        return self.texts.keep_only(texts)

    def frozen(self) -> "TextStore":
        """An empty store with this vocabulary and no room for more, so that evaluation leaves training as it was."""
        return TextStore(self.max_words, len(self.word_ids), self.word_ids, self.embedder)

    def _tokenise(self, text: str) -> tuple[int, bool, int]:
        words = _WORD.findall(text.lower())
        ids = [self._word_id(word) for word in words[: self.max_words]]
        tag = self.embedder.row(text) if self.embedder else 0
        return self.texts.add(ids, tag), len(words) > self.max_words, ids.count(UNKNOWN)

    def _word_id(self, word: str) -> int:
        if len(self.word_ids) < self.max_vocabulary:
            return self.word_ids.setdefault(word, len(self.word_ids))
        return self.word_ids.get(word, UNKNOWN)
