"""The loops over a packed batch, compiled by Numba: the GRUs, their gradients, and the decoders' softmax.

`packed` gives the shapes, and calls these with the inputs first, then the outputs, then scratch space. E and H are
multiples of WIDTH. No index is checked. Of arrays with a row for each of the batch's, only those in use are written.
Each loop over `takes_task` is a phase, whose tasks the threads share. A task sums into arrays of its own, and a later
phase adds those up in a fixed order.
"""

import math
from typing import Any

from abstract_play.nn.cpu.matrices import (
    add_product,
    add_row,
    add_step_product,
    clear,
    gather,
    set_product,
    set_step_product,
    transpose,
)
from abstract_play.nn.cpu.packing import CHUNK, LANES, WORD_CHUNK, PackedBatch, PackedTargets
from abstract_play.nn.cpu.pointers import compiled
from abstract_play.nn.cpu.team import TASK, THREAD, takes_task
from abstract_play.nn.cpu.vectors import ROWS, WIDTH, exp, maximum, repeated, total, vectors

type Floats = Any
type Vectors = Any
type Indices = Any
type Member = Any  # A thread's part in the job, for `team`.
type Grus = Any  # `gru.Grus`, with Numba's arrays.
_WORD_TILE = 64  # Words whose weights stay in the nearest cache together.


@compiled
def grus_forward(
    member: Member,
    embedding: Floats,
    grus: Grus,
    starts: Floats,
    layout: PackedBatch,
    states: Floats,
    gates: Floats,
    table: Floats,
    all_embedded: Floats,
    all_before: Floats,
    all_from_state: Floats,
) -> None:
    """The GRUs' forward pass. It keeps each row's `gates`: reset, update, candidate, and the state's term in that."""
    thread, state, projections = member[THREAD], vectors(states), vectors(table)
    embedded, before, from_state = all_embedded[thread], all_before[thread], vectors(all_from_state)[thread]
    size, word_chunks = state.shape[1], layout.word_chunks[()]
    while takes_task(member, word_chunks + 1):
        chunk = member[TASK]
        if chunk == word_chunks:
            clear(state, 0, len(starts))
            for row in range(len(starts)):
                add_row(state, row, vectors(starts), row)
            continue
        gru, first = layout.word_grus[chunk], chunk * WORD_CHUNK
        gather(vectors(embedded), vectors(embedding), layout.words, first)
        set_product(projections[first : first + WORD_CHUNK], embedded, vectors(grus.input_kernel)[gru])
        for row in range(first, first + WORD_CHUNK):
            add_row(projections, row, vectors(grus.input_bias), gru)

    while takes_task(member, layout.strip_count[()]):
        strip = member[TASK]
        gru = layout.grus[layout.strips[strip, 0] // CHUNK]
        kernel, bias = vectors(grus.hidden_kernel)[gru], vectors(grus.hidden_bias)[gru]
        for first in range(layout.strips[strip, 0], layout.strips[strip, 1], LANES):
            gather(vectors(before), state, layout.parents, first)
            set_step_product(from_state, before, kernel)
            for lane in range(LANES):
                row = first + lane
                word, hidden, kept = projections[layout.inputs[row]], from_state[lane], vectors(gates)[row]
                for j in range(2 * size):
                    kept[j] = 1 / (1 + exp(0 - word[j] - hidden[j] - bias[j]))
                for j in range(size):
                    term = hidden[2 * size + j] + bias[2 * size + j]
                    candidate = 1 - 2 / (1 + exp(2 * (word[2 * size + j] + kept[j] * term)))  # tanh
                    kept[2 * size + j], kept[3 * size + j] = candidate, term
                    state[len(starts) + row, j] = candidate + kept[size + j] * (vectors(before)[lane, j] - candidate)


@compiled
def _cell_backward(
    d_after: Vectors, gates: Vectors, before: Vectors, d_word: Vectors, d_hidden: Vectors, d_before: Vectors
) -> None:
    """For one row. Adds to the gradient of the word's projection, and sets those of the state's and of the state."""
    size = len(before)
    for j in range(size):
        reset, update, candidate = gates[j], gates[size + j], gates[2 * size + j]
        d_candidate = d_after[j] * (1 - update) * (1 - candidate * candidate)
        d_reset = d_candidate * gates[3 * size + j] * reset * (1 - reset)
        d_update = d_after[j] * (before[j] - candidate) * update * (1 - update)
        d_word[j] = d_word[j] + d_reset
        d_word[size + j] = d_word[size + j] + d_update
        d_word[2 * size + j] = d_word[2 * size + j] + d_candidate
        d_hidden[j], d_hidden[size + j], d_hidden[2 * size + j] = d_reset, d_update, d_candidate * reset
        d_before[j] = d_after[j] * update


@compiled
def grus_backward(
    member: Member,
    d_given: Floats,
    given_rows: Indices,
    given_scales: Floats,
    embedding: Floats,
    input_kernel: Floats,
    hidden_kernel: Floats,
    states: Floats,
    gates: Floats,
    layout: PackedBatch,
    d_starts: Floats,
    d_embedding: Floats,
    d_grus: Grus,
    input_transposed: Floats,
    hidden_transposed: Floats,
    d_rows: Floats,  # [R, H] Of each row's state. A text's first row ends with that of its start state.
    d_slots: Floats,  # [R, 3H] Of the projections of each strip's distinct words, from the strip's first row on.
    slots: Floats,  # [strips, W] Where each word is in those, counted from 1, or 0 if the strip has none.
    d_strip_kernels: Floats,
    d_strip_biases: Floats,
    d_table: Floats,
    d_embedded: Floats,
    all_embedded: Floats,
    all_before: Floats,
    all_d_from_state: Floats,
    all_d_before: Floats,
) -> None:
    """The GRUs' backward pass, from the gradients of some states to those of the weights and the start states."""
    thread, d_row, d_slot, d_projected = member[THREAD], vectors(d_rows), vectors(d_slots), vectors(d_table)
    embedded, before, d_from_state = all_embedded[thread], all_before[thread], all_d_from_state[thread]
    d_before, d_hidden, start_rows = vectors(all_d_before)[thread], vectors(d_from_state), len(d_starts)
    count, strip_count, word_chunks = len(input_kernel), layout.strip_count[()], layout.word_chunks[()]
    while takes_task(member, 2 * count):
        task = member[TASK]
        gru = task // 2
        transpose((input_transposed, hidden_transposed)[task % 2][gru], (input_kernel, hidden_kernel)[task % 2][gru])

    while takes_task(member, strip_count):
        strip = member[TASK]
        low, high, filled = layout.strips[strip, 0], layout.strips[strip, 1], 0
        gru, d_kernel = layout.grus[low // CHUNK], vectors(d_strip_kernels)[strip]
        clear(d_row, low, high)
        clear(d_kernel, 0, len(d_kernel))
        clear(vectors(d_strip_biases), strip, strip + 1)
        clear(vectors(slots), strip, strip + 1)
        for index in range(len(given_rows)):
            row = given_rows[index] - start_rows
            if low <= row < high:
                for j in range(d_row.shape[1]):
                    d_row[row, j] = d_row[row, j] + vectors(d_given)[index, j] * given_scales[index]
        for first in range(high - CHUNK, low - 1, -CHUNK):
            gather(vectors(before), vectors(states), layout.parents, first)
            for step in range(CHUNK - LANES, -1, -LANES):
                for lane in range(LANES):
                    row, place = first + step + lane, step + lane
                    if not slots[strip, layout.inputs[row]]:
                        clear(d_slot, low + filled, low + filled + 1)
                        slots[strip, layout.inputs[row]] = filled = filled + 1
                    d_word = d_slot[low + int(slots[strip, layout.inputs[row]]) - 1]
                    kept, earlier = vectors(gates)[row], vectors(before)[place]
                    _cell_backward(d_row[row], kept, earlier, d_word, d_hidden[place], d_before[lane])
                    add_row(vectors(d_strip_biases), strip, d_hidden, place)
                add_step_product(d_before, d_from_state[step : step + LANES], vectors(hidden_transposed)[gru])
                for lane in range(LANES):
                    row = first + step + lane
                    parent = layout.parents[row] - start_rows
                    if parent < 0:  # Other strips may begin there too.
                        clear(d_row, row, row + 1)
                        parent = row
                    add_row(d_row, parent, d_before, lane)
            add_product(d_kernel, before.T, d_hidden)

    while takes_task(member, word_chunks):
        chunk = member[TASK]
        gru, first = layout.word_grus[chunk], chunk * WORD_CHUNK
        clear(d_projected, first, first + WORD_CHUNK)
        for strip in range(strip_count):
            for word in range(first, first + WORD_CHUNK):
                if slots[strip, word]:
                    add_row(d_projected, word, d_slot, layout.strips[strip, 0] + int(slots[strip, word]) - 1)
        into = vectors(d_embedded)[first : first + WORD_CHUNK]
        set_product(into, d_table[first : first + WORD_CHUNK], vectors(input_transposed)[gru])

    while takes_task(member, 2 * count + 2):
        task = member[TASK]
        gru = task % count
        if task < count:
            d_kernel, d_bias = vectors(d_grus.input_kernel)[gru], vectors(d_grus.input_bias)
            clear(d_kernel, 0, len(d_kernel))
            clear(d_bias, gru, gru + 1)
            for first in range(0, word_chunks * WORD_CHUNK, WORD_CHUNK):
                if layout.word_grus[first // WORD_CHUNK] == gru:
                    gather(vectors(embedded), vectors(embedding), layout.words, first)
                    add_product(d_kernel, embedded.T, d_projected[first : first + WORD_CHUNK])
                    for word in range(first, first + WORD_CHUNK):
                        add_row(d_bias, gru, d_projected, word)
        elif task < 2 * count:
            d_kernel, d_bias = vectors(d_grus.hidden_kernel)[gru], vectors(d_grus.hidden_bias)
            clear(d_kernel, 0, len(d_kernel))
            clear(d_bias, gru, gru + 1)
            for strip in range(strip_count):
                if layout.grus[layout.strips[strip, 0] // CHUNK] == gru:
                    add_row(d_bias, gru, vectors(d_strip_biases), strip)
                    for row in range(len(d_kernel)):
                        add_row(d_kernel, row, vectors(d_strip_kernels)[strip], row)
        elif task == 2 * count:
            clear(vectors(d_embedding), 0, len(d_embedding))
            for word in range(word_chunks * WORD_CHUNK):
                add_row(vectors(d_embedding), layout.words[word], vectors(d_embedded), word)
        else:
            clear(vectors(d_starts), 0, start_rows)
            for row in range(layout.chunks[()] * CHUNK):
                if layout.parents[row] < start_rows:
                    add_row(vectors(d_starts), layout.parents[row], d_row, row)


@compiled
def _score_rows(logits: Floats, count: int, wanted: PackedTargets, first: int, sums: Floats) -> float:
    """The weighted cross-entropy of `count` words' `logits` [V, WIDTH], which it replaces by their gradient."""
    logit, top, summed = vectors(logits), repeated(-math.inf), repeated(0)
    for word in range(count):
        top = maximum(logit[word, 0], top)
    vectors(sums)[0, 0] = top
    for row in range(WIDTH):
        sums[0, row] -= logits[wanted.targets[first + row], row]
    for word in range(count):
        logit[word, 0] = exp(logit[word, 0] - top)
        summed = summed + logit[word, 0]
    vectors(sums)[1, 0], loss = summed, 0.0
    for row in range(WIDTH):
        loss += wanted.weights[first + row] * (sums[0, row] + math.log(sums[1, row]))
        logits[wanted.targets[first + row], row] -= sums[1, row]
    scale = vectors(wanted.weights)[first // WIDTH] / summed
    for word in range(count):
        logit[word, 0] = logit[word, 0] * scale
    return loss


@compiled
def score_words(
    member: Member,
    kernel: Floats,
    bias: Floats,
    states: Floats,
    known: Indices,
    wanted: PackedTargets,
    losses: Floats,
    d_rows: Floats,
    d_kernel: Floats,  # [V groups, H]
    d_bias: Floats,
    piece_losses: Floats,
    d_piece_kernels: Floats,
    d_piece_biases: Floats,
    all_logits: Floats,
    all_columns: Floats,
    all_sums: Floats,
) -> None:
    """Each group's weighted cross-entropy, with its gradients, which are taken while the logits are in the cache.

    It scores WIDTH rows at a time, so that a word's logits are one vector.
    """
    thread, count, pieces, start_rows = member[THREAD], known[()], wanted.piece_count[()], len(states) - len(d_rows)
    logits, columns, sums = all_logits[thread], all_columns[thread], all_sums[thread]
    logit, rounded_count = vectors(logits), (count + ROWS - 1) // ROWS * ROWS
    while takes_task(member, pieces):
        piece = member[TASK]
        gru, d_words = wanted.layout.grus[wanted.pieces[piece, 0] // CHUNK], vectors(d_piece_kernels)[piece]
        piece_losses[piece] = 0
        clear(d_words, 0, rounded_count)
        clear(vectors(d_piece_biases), piece, piece + 1)
        for first in range(wanted.pieces[piece, 0], wanted.pieces[piece, 1], WIDTH):
            hidden, d_hidden = states[start_rows + first :][:WIDTH], vectors(d_rows)[first : first + WIDTH]
            transpose(columns, hidden)
            set_product(logit[:rounded_count], kernel[:, gru], vectors(columns))
            for word in range(count):
                logit[word, 0] = logit[word, 0] + bias[word, gru]

            piece_losses[piece] += _score_rows(logits, count, wanted, first, sums)

            for word in range(count):
                d_piece_biases[piece, word] += total(logit[word, 0])
            clear(logit, count, rounded_count)
            clear(d_hidden, 0, WIDTH)
            for word in range(0, rounded_count, _WORD_TILE):
                end = word + _WORD_TILE if word + _WORD_TILE < rounded_count else rounded_count
                add_product(d_hidden, logits[word:end].T, vectors(kernel)[word:end, gru])
                add_product(d_words[word:end], logits[word:end], vectors(hidden))

    groups, d_rows_of_words = len(losses), vectors(d_kernel)
    while takes_task(member, len(kernel) // _WORD_TILE):
        first = member[TASK] * _WORD_TILE
        clear(d_rows_of_words, first * groups, (first + _WORD_TILE) * groups)
        if first == 0:
            clear(vectors(d_bias), 0, groups)
            for group in range(groups):
                losses[group] = 0
        for piece in range(pieces):
            group = wanted.groups[wanted.pieces[piece, 0] // CHUNK]
            for word in range(first, first + _WORD_TILE):
                if word < count:
                    add_row(d_rows_of_words, word * groups + group, vectors(d_piece_kernels)[piece], word)
            if first == 0:
                losses[group] += piece_losses[piece]
                add_row(vectors(d_bias), group, vectors(d_piece_biases), piece)
