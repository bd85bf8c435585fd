"""Packs texts on the host, so that a CPU does no GRU step twice and next to none on padding.

A packed batch is a list of rows. Each row is one GRU step: it names a word and the row that holds the state before it.
The first rows hold start states. The rest are computed LANES at a time, in strips that each belong to one GRU and need
no other strip, so that threads can share them out. Arrays have a fixed capacity and the number of rows in use is data,
so one compiled program serves batches of every size.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

from abstract_play.nn.capacity import Capacities, pad_to
from abstract_play.nn.vocabulary import Lists, TargetGroup
from abstract_play.support.numba_cache import cached

LANES = 4  # Enough for a matrix product at full rate. More would pad a long text more, and give fewer strips.
CHUNK = 32  # Rows whose weight gradients are one product.
WORD_CHUNK = 32
# Strips and pieces have sums of their own, which cost about as much as 30 rows. These bound their number.
_STRIPS_A_GROUP, _LEAST_STRIP_STEPS = 8, 64
_PIECES, _PIECE_SHARE, _LEAST_PIECE_CHUNKS = 20, 6, 4


class PackedBatch(NamedTuple):
    """The GRU steps of a batch of texts, in the order in which they are computed."""

    parents: np.ndarray  # [R] The row with the state before this one; rows are numbered after the start states.
    inputs: np.ndarray  # [R] An index into `words`.
    grus: np.ndarray  # [R / CHUNK] The GRU of each chunk.
    chunks: np.ndarray  # [] Chunks in use.
    strips: np.ndarray  # [T, 2] Where the rows of each begin and end, in whole chunks. The longest comes first.
    strip_count: np.ndarray  # []
    words: np.ndarray  # [W] Each GRU's distinct words, so that each is projected once.
    word_grus: np.ndarray  # [W / WORD_CHUNK]
    word_chunks: np.ndarray  # []


class PackedTexts(NamedTuple):
    """Texts to encode, one group for each GRU."""

    layout: PackedBatch
    last_rows: tuple[np.ndarray, ...]  # For each group [N], the row with each text's final state.


class PackedTargets(NamedTuple):
    """Texts to decode, in groups that each give one loss."""

    layout: PackedBatch
    targets: np.ndarray  # [R] The word that each row should predict.
    weights: np.ndarray  # [R] How many examples share the row; 0 for padding.
    groups: np.ndarray  # [R / CHUNK]
    pieces: np.ndarray  # [P, 2] Like strips, for the softmax, whose rows can be cut anywhere within a group.
    piece_count: np.ndarray  # []


class _Packer:
    """Writes one group of texts after another."""

    def __init__(self, start_rows: int) -> None:
        self.start_rows = start_rows
        self.parents: list[np.ndarray] = []
        self.inputs: list[np.ndarray] = []
        self.grus: list[int] = []
        self.strips: list[tuple[int, int]] = []
        self.words: list[np.ndarray] = []
        self.word_grus: list[int] = []

    def write(self, gru: int, words: np.ndarray, lengths: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
        """Adds texts, given end to end, and returns the row of each word.

        Each text begins from its row in `starts`. Without those, all begin from row 0 and share their common prefixes.
        """
        lengths, first = lengths.astype(int), self.start_rows + len(self.grus) * CHUNK
        owners, ends, strands = np.arange(len(words)), lengths.cumsum(), lengths.copy()
        if starts is None:
            starts, links = np.zeros_like(lengths), np.full((2, len(words) + 1), -1)
            _share_prefixes(words, ends, _longest_first(lengths), strands, owners, *links)
        # A strand is shorter than the one that it branches from, so this order also puts it after that one.
        homes, places, parents = np.zeros((3, len(words)), int)
        steps, order = np.zeros((_STRIPS_A_GROUP, LANES), int), _longest_first(strands)
        _fill_lanes(ends, lengths, strands, order, owners, homes, places, parents, steps, np.zeros(len(steps), int))
        sizes = -(-steps.max(axis=1) * LANES // CHUNK) * CHUNK
        lows = first - self.start_rows + sizes.cumsum() - sizes
        self.strips += [(low, low + size) for low, size in zip(lows.tolist(), sizes.tolist(), strict=True) if size]
        rows = (self.start_rows + lows[homes] + places)[owners]

        chunks, is_read = int(sizes.sum()) // CHUNK, np.bincount(words) > 0
        row_parents, row_inputs = np.zeros((2, chunks * CHUNK), np.uint32)
        row_parents[rows - first] = np.concatenate([rows, starts[::-1]])[parents[owners]]
        row_inputs[:] = len(self.word_grus) * WORD_CHUNK
        row_inputs[rows - first] = is_read.cumsum()[words] + (len(self.word_grus) * WORD_CHUNK - 1)
        (distinct,) = is_read.nonzero()
        word_chunks = -(-len(distinct) // WORD_CHUNK)
        self.parents.append(row_parents)
        self.inputs.append(row_inputs)
        self.grus += [gru] * chunks
        self.words.append(pad_to(distinct, word_chunks * WORD_CHUNK))
        self.word_grus += [gru] * word_chunks
        return rows

    def finish(self, groups: int, capacities: Capacities, name: str, least_rows: int, least_words: int) -> PackedBatch:
        rows = capacities.fit(f"{name}_rows", len(self.grus) * CHUNK, max(least_rows, CHUNK))
        words = capacities.fit(f"{name}_words", len(self.word_grus) * WORD_CHUNK, least_words)
        return PackedBatch(
            parents=pad_to(np.concatenate(self.parents), rows),
            inputs=pad_to(np.concatenate(self.inputs), rows),
            grus=pad_to(self.grus, rows // CHUNK),
            chunks=np.array(len(self.grus), np.uint32),
            strips=_spans(self.strips, groups * _STRIPS_A_GROUP),
            strip_count=np.array(len(self.strips), np.uint32),
            words=pad_to(np.concatenate(self.words), words),
            word_grus=pad_to(self.word_grus, words // WORD_CHUNK),
            word_chunks=np.array(len(self.word_grus), np.uint32),
        )


def _spans(spans: list[tuple[int, int]], room: int) -> np.ndarray:
    """Threads take them in this order, and end together more nearly if the short ones come last."""
    return np.array(sorted(spans, key=lambda span: span[0] - span[1]) + [(0, 0)] * (room - len(spans)), np.int32)


def _longest_first(lengths: np.ndarray) -> np.ndarray:
    return (-lengths).argsort(kind="stable")


@cached(njit)
def _share_prefixes(
    words: np.ndarray,
    ends: np.ndarray,
    order: np.ndarray,
    strands: np.ndarray,
    owners: np.ndarray,
    children: np.ndarray,
    siblings: np.ndarray,
) -> None:
    """Builds a trie of the texts in `order`. A word's owner is the first word that ends the same prefix.

    `strands` begin as the texts' lengths, and end as the number of words that each owns, which are its last.
    """
    for text in order:
        node = -1  # the root
        for word in range(ends[text] - strands[text], ends[text]):
            owner = children[node]
            while owner >= 0 and words[owner] != words[word]:
                owner = siblings[owner]
            if owner < 0:
                siblings[word], children[node] = children[node], word
            else:
                owners[word] = owner
                strands[text] -= 1
            node = owners[word]


@cached(njit)
def _fill_lanes(
    ends: np.ndarray,
    lengths: np.ndarray,
    strands: np.ndarray,
    order: np.ndarray,
    owners: np.ndarray,
    homes: np.ndarray,
    places: np.ndarray,
    parents: np.ndarray,
    steps: np.ndarray,
    heights: np.ndarray,
) -> None:
    """Puts each strand down the emptiest lane of a strip, a step after its parent at the earliest.

    A branch joins its parent's strip. Another strand takes the first strip with room under its height, or opens one if
    enough words are left to fill it. Each owned word gets its strip in `homes`, its row there in `places`, and the word
    before it in `parents`, or for a first word ~text. `steps` [strips, LANES] end as the lengths of the lanes.
    """
    left = 0
    for text in order:
        left += strands[text]
    usual = left // (LANES * len(heights)) + 1
    for text in order:
        begin, is_branch, lane = ends[text] - strands[text], strands[text] < lengths[text], 0
        parent = owners[begin - 1] if is_branch else ~text
        strip = homes[parent] if is_branch else 0
        while True:
            if not heights[strip]:
                heights[strip] = max(strands[text], usual, _LEAST_STRIP_STEPS)
            for other in range(LANES):
                lane = other if steps[strip, other] < steps[strip, lane] else lane
            if is_branch or steps[strip, lane] + strands[text] <= heights[strip] or strip + 1 == len(heights):
                break
            if not heights[strip + 1] and left < LANES * max(strands[text], _LEAST_STRIP_STEPS // 2):
                break
            strip += 1
        if is_branch and strands[text] and steps[strip, lane] <= places[parent] // LANES:
            steps[strip, lane] = places[parent] // LANES + 1
        for word in range(begin, ends[text]):
            homes[word], places[word], parents[word], parent = strip, steps[strip, lane] * LANES + lane, parent, word
            steps[strip, lane] += 1
        left -= strands[text]


def pack_texts(
    texts: Lists, groups: Sequence[np.ndarray], capacities: Capacities, least_rows: int = CHUNK
) -> tuple[PackedBatch, list[np.ndarray]]:
    """Lays out the ids `groups[g]` for GRU `g`, from a zero state. Returns the batch and each text's last row.

    Texts that begin alike, such as one room with different things in it, share the rows of their common words.
    """
    packer = _Packer(start_rows=1)
    last_rows = []
    for gru, ids in enumerate(groups):
        lengths = texts.lengths(ids)
        rows = packer.write(gru, texts.join(ids), lengths)
        last_rows.append(np.where(lengths, np.append(rows, 0)[lengths.cumsum() - 1], 0).astype(np.uint32))
    return packer.finish(len(groups), capacities, "encoder", least_rows, least_words=2048), last_rows


def pack_targets(
    texts: Lists, groups: Sequence[TargetGroup], starts: int, capacities: Capacities, least_rows: int = CHUNK
) -> PackedTargets:
    """Lays out texts for teacher forcing: each reads its marker and words, and predicts its words and the end.

    Every group has `starts` start states.
    """
    packer = _Packer(start_rows=len(groups) * starts)
    written = []
    chunk_groups: list[int] = []
    for number, group in enumerate(groups):
        inputs, wanted, weights, lengths = group.forced(texts)
        places = packer.write(group.gru, inputs, lengths, number * starts + group.starts) - packer.start_rows
        written.append((places, wanted, weights))
        chunk_groups += [number] * (len(packer.grus) - len(chunk_groups))
    layout = packer.finish(len(groups), capacities, "decoder", least_rows, least_words=1024)
    targets, weights = np.zeros_like(layout.parents), np.zeros(len(layout.parents), np.float32)
    for places, group_targets, group_weights in written:
        targets[places], weights[places] = group_targets, group_weights
    # Each piece takes a share of what is left, so the last are small and the threads end together.
    pieces, left = [], len(chunk_groups)
    for low, end in pairwise([0, *np.bincount(chunk_groups).cumsum().tolist()]):
        while low < end:
            size = min(end - low, max(-(-left // _PIECE_SHARE), len(chunk_groups) // _PIECES + 1, _LEAST_PIECE_CHUNKS))
            pieces.append((low * CHUNK, (low + size) * CHUNK))
            low, left = low + size, left - size
    cut = _spans(pieces, _PIECES + len(groups)), np.array(len(pieces), np.uint32)
    return PackedTargets(layout, targets, weights, pad_to(chunk_groups, len(layout.grus)), *cut)
