"""Lays texts out on a tape, on the host, so that a CPU does no work twice and next to none on padding.

A tape is a list of rows. Each row is one GRU step: it names a word and the row that holds the state before it. The
first rows hold start states. The rest are computed LANES at a time, in chunks that each belong to one GRU. Arrays have
a fixed capacity and the number of chunks in use is data, so one compiled program serves batches of every size.
"""

import bisect
import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abstract_play.text.capacity import Capacities, pad_to
from abstract_play.text.store import END, Lists, positions

LANES = 8  # Enough for a matrix product at full rate, and few enough that one long text leaves little padding.
CHUNK = 32  # Rows whose gates and gradients stay in the processor's cache together.
WORD_CHUNK = 32


class Tape(NamedTuple):
    parents: np.ndarray  # [R] The row with the state before this one; rows are numbered after the start states.
    inputs: np.ndarray  # [R] An index into `words`.
    grus: np.ndarray  # [R / CHUNK] The GRU of each chunk.
    chunks: np.ndarray  # [] Chunks in use.
    words: np.ndarray  # [W] Each GRU's distinct words, so that each is projected once.
    word_grus: np.ndarray  # [W / WORD_CHUNK]
    word_chunks: np.ndarray  # []


class PackedTexts(NamedTuple):
    """Texts to encode, one group for each GRU."""

    tape: Tape
    last_rows: tuple[np.ndarray, ...]  # For each group [N], the row with each text's final state.


class PackedTargets(NamedTuple):
    """Texts to decode, in groups that each give one loss."""

    tape: Tape
    targets: np.ndarray  # [R] The word that each row should predict.
    weights: np.ndarray  # [R] How many examples share the row; 0 for padding.
    groups: np.ndarray  # [R / CHUNK]


class TargetGroup(NamedTuple):
    """N texts for one decoder to write."""

    gru: int
    ids: np.ndarray  # [N]
    starts: np.ndarray  # [N] Which of the group's start states each begins from.
    markers: np.ndarray  # [N]
    weights: np.ndarray  # [N]


class _Writer:
    """Writes one group of texts after another."""

    def __init__(self, start_rows: int) -> None:
        self.start_rows = start_rows
        self.parents: list[np.ndarray] = []
        self.inputs: list[np.ndarray] = []
        self.grus: list[int] = []
        self.words: list[np.ndarray] = []
        self.word_grus: list[int] = []
        self.next_group()

    def next_group(self) -> None:
        self.first = self.start_rows + len(self.grus) * CHUNK
        self.lanes = list(range(self.first, self.first + LANES))  # A heap of each lane's next free row.

    def reserve(self, length: int, parent: int) -> int:
        """The first of `length` rows down the emptiest lane, all later than `parent`. Longest first packs best."""
        steps_to_wait = (parent - self.first) // LANES + 1 - (self.lanes[0] - self.first) // LANES
        row = self.lanes[0] + max(0, steps_to_wait) * LANES
        heapq.heapreplace(self.lanes, row + length * LANES)
        return row

    def write(
        self, gru: int, words: np.ndarray, lengths: np.ndarray, rows: np.ndarray, parents: np.ndarray
    ) -> np.ndarray:
        """Ends a group, given the words of each reservation end to end. Returns each word's place on the tape."""
        chunks = -(-((max(self.lanes) - self.first) // LANES * LANES) // CHUNK)
        along = positions(lengths)
        word_rows = np.repeat(rows, lengths) + along * LANES
        distinct, word_inputs = np.unique(words, return_inverse=True)
        row_parents, row_inputs = np.zeros((2, chunks * CHUNK), np.uint32)
        row_parents[word_rows - self.first] = np.where(along, word_rows - LANES, np.repeat(parents, lengths))
        row_inputs[word_rows - self.first] = word_inputs + len(self.word_grus) * WORD_CHUNK
        word_chunks = -(-len(distinct) // WORD_CHUNK)
        self.parents.append(row_parents)
        self.inputs.append(row_inputs)
        self.grus += [gru] * chunks
        self.words.append(pad_to(distinct, word_chunks * WORD_CHUNK))
        self.word_grus += [gru] * word_chunks
        self.next_group()
        return word_rows - self.start_rows

    def finish(self, capacities: Capacities, name: str, least_rows: int, least_words: int) -> Tape:
        rows = capacities.fit(f"{name}_rows", len(self.grus) * CHUNK, max(least_rows, CHUNK))
        words = capacities.fit(f"{name}_words", len(self.word_grus) * WORD_CHUNK, least_words)
        return Tape(
            parents=pad_to(np.concatenate(self.parents), rows),
            inputs=pad_to(np.concatenate(self.inputs), rows),
            grus=pad_to(self.grus, rows // CHUNK),
            chunks=np.array(len(self.grus), np.uint32),
            words=pad_to(np.concatenate(self.words), words),
            word_grus=pad_to(self.word_grus, words // WORD_CHUNK),
            word_chunks=np.array(len(self.word_grus), np.uint32),
        )


def pack_texts(
    texts: Lists, groups: Sequence[np.ndarray], capacities: Capacities, least_rows: int = CHUNK
) -> tuple[Tape, list[np.ndarray]]:
    """Lays out the ids `groups[g]` for GRU `g`, from a zero state. Returns the tape and each text's last row.

    Texts that begin alike, such as one room with different things in it, share the rows of their common words.
    """
    writer = _Writer(start_rows=1)
    last_rows = []
    for gru, ids in enumerate(groups):
        lengths = texts.lengths(ids)
        shared, trunks = _shared_prefixes([texts[index].tobytes() for index in ids.tolist()])
        rows, parents, last = _reserve_strands(writer, lengths.tolist(), shared, trunks)
        words = texts.join(ids)[positions(lengths) >= np.repeat(shared, lengths)]
        writer.write(gru, words, lengths - np.array(shared, int), rows, parents)
        last_rows.append(last.astype(np.uint32))
    return writer.finish(capacities, "encoder", least_rows, least_words=2048), last_rows


def _shared_prefixes(texts: list[bytes]) -> tuple[list[int], list[int]]:
    """For each text, the most words that it shares with one at least as long, and which text that is."""
    shared, trunks = [0] * len(texts), [0] * len(texts)
    placed: list[int] = []  # In sorted order, where the text with the longest common prefix is a neighbour.
    for index in sorted(range(len(texts)), key=lambda index: -len(texts[index])):
        place = bisect.bisect(placed, texts[index], key=texts.__getitem__)
        neighbours = (
            (_common_words(texts[index], texts[other]), other) for other in placed[max(place - 1, 0) : place + 1]
        )
        shared[index], trunks[index] = max(neighbours, default=(0, 0))
        placed.insert(place, index)
    return shared, trunks


def _reserve_strands(writer: _Writer, lengths: list[int], shared: list[int], trunks: list[int]) -> np.ndarray:
    """Finds rows for each text's strand: the words after its shared ones. Returns its first, parent and last rows."""
    rows, parents = [0] * len(lengths), [0] * len(lengths)

    def row_after(text: int, words: int) -> int:
        while 0 < words <= shared[text]:
            text = trunks[text]
        return rows[text] + (words - 1 - shared[text]) * LANES if words else 0

    # A strand is shorter than the one that it branches from, so this order also puts it after that one.
    for text in sorted(range(len(lengths)), key=lambda text: shared[text] - lengths[text]):
        if lengths[text] > shared[text]:
            parents[text] = row_after(text, shared[text])
            rows[text] = writer.reserve(lengths[text] - shared[text], parents[text])
    return np.array([rows, parents, [row_after(text, length) for text, length in enumerate(lengths)]], int)


def _common_words(left: bytes, right: bytes) -> int:
    """The length of the common prefix of two texts of 4-byte words, from the first bit in which they differ."""
    size = min(len(left), len(right))
    return (8 * size - (int.from_bytes(left[:size]) ^ int.from_bytes(right[:size])).bit_length()) // 32


def pack_targets(
    texts: Lists, groups: Sequence[TargetGroup], starts: int, capacities: Capacities, least_rows: int = CHUNK
) -> PackedTargets:
    """Lays out texts for teacher forcing: each reads its marker and words, and predicts its words and the end.

    Every group has `starts` start states.
    """
    writer = _Writer(start_rows=len(groups) * starts)
    written = []
    chunk_groups: list[int] = []
    for number, group in enumerate(groups):
        words, lengths = texts.join(group.ids), texts.lengths(group.ids)
        rows, order = np.zeros(len(lengths), int), np.argsort(-lengths, kind="stable")
        rows[order] = [writer.reserve(length + 1, parent=0) for length in lengths[order].tolist()]
        ends = np.cumsum(lengths)
        inputs = np.insert(words, ends - lengths, group.markers)
        places = writer.write(group.gru, inputs, lengths + 1, rows, number * starts + group.starts)
        written.append((places, np.insert(words, ends, END), np.repeat(group.weights, lengths + 1)))
        chunk_groups += [number] * (len(writer.grus) - len(chunk_groups))
    tape = writer.finish(capacities, "decoder", least_rows, least_words=1024)
    targets, weights = np.zeros_like(tape.parents), np.zeros(len(tape.parents), np.float32)
    for places, own_targets, own_weights in written:
        targets[places], weights[places] = own_targets, own_weights
    return PackedTargets(tape, targets, weights, pad_to(chunk_groups, len(tape.grus)))
