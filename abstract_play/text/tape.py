"""Lays texts out on a tape, on the host, so that a CPU does no work twice and next to none on padding.

A tape is a list of rows. Each row is one GRU step: it names a word and the row that holds the state before it. The
first rows hold start states. The rest are computed LANES at a time, in chunks that each belong to one GRU. Arrays have
a fixed capacity and the number of chunks in use is data, so one compiled program serves batches of every size.
"""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abstract_play.text.capacity import Capacities, pad_to
from abstract_play.text.store import END

LANES = 8  # Enough for a matrix product at full rate, and few enough that one long text leaves little padding.
CHUNK = 128  # Rows whose gates and gradients stay in the processor's cache together.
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


class Target(NamedTuple):
    start: int  # Which of its group's start states the decoder begins from.
    marker: int
    words: np.ndarray
    weight: int


class _Writer:
    """Writes one group of texts after another."""

    def __init__(self, start_rows: int) -> None:
        self.start_rows = start_rows
        self.parents: list[int] = []
        self.inputs: list[np.ndarray] = []
        self.grus: list[int] = []
        self.words: list[int] = []
        self.word_grus: list[int] = []

    def write(self, gru: int, starts: Sequence[int], texts: Sequence[list[int]]) -> list[list[int]]:
        """Returns the rows of each text. Texts with the same start share the rows of a common prefix."""
        first = self.start_rows + len(self.parents)
        lanes = list(range(first, first + LANES))  # A heap of each lane's next free row.
        following: dict[tuple[int, int], int] = {}
        paths: list[list[int]] = [[] for _ in texts]
        for index in sorted(range(len(texts)), key=lambda index: -len(texts[index])):
            row, text, path = starts[index], texts[index], paths[index]
            for word in text:
                if (row, word) not in following:
                    break
                row = following[row, word]
                path.append(row)
            if rest := text[len(path) :]:
                steps_to_wait = max(0, (row - first) // LANES + 1 - (lanes[0] - first) // LANES)
                begin = lanes[0] + steps_to_wait * LANES
                rows = range(begin, begin + len(rest) * LANES, LANES)
                heapq.heapreplace(lanes, rows.stop)
                following.update(zip(zip([row, *rows[:-1]], rest, strict=True), rows, strict=True))
                path.extend(rows)

        chunks = -(-((max(lanes) - first) // LANES * LANES) // CHUNK)
        parents, words = [0] * (chunks * CHUNK), [END] * (chunks * CHUNK)
        for (parent, word), row in following.items():
            parents[row - first], words[row - first] = parent, word
        distinct, inputs = np.unique(np.array(words, np.int32), return_inverse=True)
        word_chunks = -(-len(distinct) // WORD_CHUNK)
        self.parents += parents
        self.inputs.append(inputs + len(self.words))
        self.grus += [gru] * chunks
        self.words += pad_to(distinct, word_chunks * WORD_CHUNK).tolist()
        self.word_grus += [gru] * word_chunks
        return paths

    def finish(self, capacities: Capacities, name: str, least_rows: int) -> Tape:
        rows = capacities.fit(f"{name}_rows", len(self.parents), max(least_rows, CHUNK))
        words = capacities.fit(f"{name}_words", len(self.words), 1024)
        return Tape(
            parents=pad_to(self.parents, rows),
            inputs=pad_to(np.concatenate(self.inputs), rows),
            grus=pad_to(self.grus, rows // CHUNK),
            chunks=np.array(len(self.grus), np.uint32),
            words=pad_to(self.words, words),
            word_grus=pad_to(self.word_grus, words // WORD_CHUNK),
            word_chunks=np.array(len(self.word_grus), np.uint32),
        )


def pack_texts(
    groups: Sequence[Sequence[np.ndarray]], capacities: Capacities, least_rows: int = CHUNK
) -> tuple[Tape, list[np.ndarray]]:
    """Lays out group `g` for GRU `g`, from a zero state. Returns the tape and each text's last row."""
    writer = _Writer(start_rows=1)
    last_rows = []
    for gru, texts in enumerate(groups):
        paths = writer.write(gru, [0] * len(texts), [text.tolist() for text in texts])
        last_rows.append(np.array([path[-1] if path else 0 for path in paths], np.uint32))
    return writer.finish(capacities, "encoder", least_rows), last_rows


def pack_targets(
    groups: Sequence[Sequence[Target]],
    grus: Sequence[int],
    starts: int,
    capacities: Capacities,
    least_rows: int = CHUNK,
) -> PackedTargets:
    """Lays out group `g` for decoder `grus[g]`. Each group has `starts` start states.

    Within a group no two targets may have the same start and marker, because a row predicts only one word.
    """
    writer = _Writer(start_rows=len(groups) * starts)
    rows: list[int] = []
    words: list[int] = []
    weights: list[int] = []
    chunk_groups: list[int] = []
    for group, (gru, targets) in enumerate(zip(grus, groups, strict=True)):
        inputs = [[target.marker, *target.words.tolist()] for target in targets]
        paths = writer.write(gru, [group * starts + target.start for target in targets], inputs)
        for target, text, path in zip(targets, inputs, paths, strict=True):
            rows += path
            words += [*text[1:], END]
            weights += [target.weight] * len(path)
        chunk_groups += [group] * (len(writer.grus) - len(chunk_groups))
    tape = writer.finish(capacities, "decoder", least_rows)
    places = np.array(rows) - writer.start_rows
    row_targets, row_weights = np.zeros_like(tape.parents), np.zeros(len(tape.parents), np.float32)
    row_targets[places], row_weights[places] = words, weights
    return PackedTargets(tape, row_targets, row_weights, pad_to(chunk_groups, len(tape.grus)))
