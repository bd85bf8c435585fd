"""The loops over a packed batch, compiled by Numba: the GRUs, their gradients, and the decoders' softmax.

`packed` gives the shapes, and calls these with the inputs first, then the outputs, then scratch space. E and H are
multiples of WIDTH. No index is checked. Of arrays with a row for each of the batch's, only those in use are written.
"""

import math
from typing import Any

from abstract_play.nn.cpu.foreign import compiled
from abstract_play.nn.cpu.packing import CHUNK, LANES, WORD_CHUNK, PackedBatch, PackedTargets
from abstract_play.nn.cpu.vectors import ROWS, WIDTH, add_product, exp, maximum, repeated, set_product, total, vectors

type Floats = Any
type Vectors = Any
type Indices = Any
type Grus = Any  # `gru.Grus`, with Numba's arrays.
_WORD_TILE = 64  # Words whose weights stay in the nearest cache together.


@compiled
def _gather(out: Vectors, table: Vectors, rows: Indices) -> None:
    for row in range(len(out)):
        for j in range(out.shape[1]):
            out[row, j] = table[rows[row], j]


@compiled
def _add_row(out: Vectors, to: int, values: Vectors, row: int) -> None:
    for j in range(out.shape[1]):
        out[to, j] = out[to, j] + values[row, j]


@compiled
def _clear(floats: Floats) -> None:
    for index in range(floats.size):
        floats.flat[index] = 0


@compiled
def grus_forward(
    embedding: Floats,
    grus: Grus,
    starts: Floats,
    layout: PackedBatch,
    states: Floats,
    gates: Floats,
    table: Floats,
    embedded: Floats,
    before: Floats,
    from_state: Floats,
) -> None:
    """The GRUs' forward pass. It keeps each row's `gates`: reset, update, candidate, and the state's term in that."""
    for chunk in range(layout.word_chunks[()]):
        gru, first = layout.word_grus[chunk], chunk * WORD_CHUNK
        projected = vectors(table)[first : first + WORD_CHUNK]
        _gather(vectors(embedded), vectors(embedding), layout.words[first:])
        set_product(projected, embedded, vectors(grus.input_kernel)[gru])
        for row in range(WORD_CHUNK):
            _add_row(projected, row, vectors(grus.input_bias), gru)

    state, size = vectors(states), vectors(states).shape[1]
    for row in range(len(starts)):
        for j in range(size):
            state[row, j] = vectors(starts)[row, j]
    for first in range(0, layout.chunks[()] * CHUNK, LANES):
        gru = layout.grus[first // CHUNK]
        _gather(vectors(before), state, layout.parents[first:])
        set_product(vectors(from_state), before, vectors(grus.hidden_kernel)[gru])
        for lane in range(LANES):
            row, bias = first + lane, vectors(grus.hidden_bias)[gru]
            word, hidden, kept = vectors(table)[layout.inputs[row]], vectors(from_state)[lane], vectors(gates)[row]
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
    d_given: Floats,
    given_rows: Indices,
    given_scales: Floats,
    embedding: Floats,
    input_transposed: Floats,
    hidden_transposed: Floats,
    states: Floats,
    gates: Floats,
    layout: PackedBatch,
    d_states: Floats,
    d_embedding: Floats,
    d_grus: Grus,
    d_table: Floats,
    embedded: Floats,
    before: Floats,
    d_from_state: Floats,
    d_before: Floats,
) -> None:
    """The GRUs' backward pass, from the gradients of some states to those of the weights and the start states."""
    d_state, start_rows = vectors(d_states), len(states) - len(gates)
    used_rows = start_rows + layout.chunks[()] * CHUNK
    _clear(d_states[:used_rows])
    _clear(d_table[: layout.word_chunks[()] * WORD_CHUNK])
    _clear(d_embedding)
    _clear(d_grus.input_bias)
    _clear(d_grus.hidden_bias)
    _clear(d_grus.input_kernel)
    _clear(d_grus.hidden_kernel)
    for index in range(len(given_rows)):
        row = given_rows[index]
        for j in range(d_state.shape[1] if row < used_rows else 0):
            d_state[row, j] = d_state[row, j] + vectors(d_given)[index, j] * given_scales[index]

    for chunk in range(layout.chunks[()] - 1, -1, -1):
        gru, first, d_hidden = layout.grus[chunk], chunk * CHUNK, vectors(d_from_state)
        _gather(vectors(before), vectors(states), layout.parents[first:])
        for step in range(CHUNK - LANES, -1, -LANES):
            for lane in range(LANES):
                row, place = first + step + lane, step + lane
                given = d_state[start_rows + row], vectors(gates)[row], vectors(before)[place]
                _cell_backward(*given, vectors(d_table)[layout.inputs[row]], d_hidden[place], vectors(d_before)[lane])
                _add_row(vectors(d_grus.hidden_bias), gru, d_hidden, place)
            add_product(vectors(d_before), d_from_state[step : step + LANES], vectors(hidden_transposed)[gru])
            for lane in range(LANES):
                _add_row(d_state, layout.parents[first + step + lane], vectors(d_before), lane)
        add_product(vectors(d_grus.hidden_kernel)[gru], before.T, d_hidden)

    for chunk in range(layout.word_chunks[()]):
        gru, first = layout.word_grus[chunk], chunk * WORD_CHUNK
        d_projected = d_table[first : first + WORD_CHUNK]
        _gather(vectors(embedded), vectors(embedding), layout.words[first:])
        add_product(vectors(d_grus.input_kernel)[gru], embedded.T, vectors(d_projected))
        set_product(vectors(embedded), d_projected, vectors(input_transposed)[gru])
        for row in range(WORD_CHUNK):
            _add_row(vectors(d_embedding), layout.words[first + row], vectors(embedded), row)
            _add_row(vectors(d_grus.input_bias), gru, vectors(d_projected), row)


@compiled
def _score_rows(logits: Floats, wanted: Indices, weights: Floats, sums: Floats) -> float:
    """The weighted cross-entropy of `logits` [V, WIDTH], which it replaces by their gradient."""
    logit, top, summed = vectors(logits)[:, 0], repeated(-math.inf), repeated(0)
    for word in range(len(logit)):
        top = maximum(logit[word], top)
    vectors(sums)[0, 0] = top
    for row in range(WIDTH):
        sums[0, row] -= logits[wanted[row], row]
    for word in range(len(logit)):
        logit[word] = exp(logit[word] - top)
        summed = summed + logit[word]
    vectors(sums)[1, 0], loss = summed, 0.0
    for row in range(WIDTH):
        loss += weights[row] * (sums[0, row] + math.log(sums[1, row]))
        logits[wanted[row], row] -= sums[1, row]
    scale = vectors(weights)[0] / summed
    for word in range(len(logit)):
        logit[word] = logit[word] * scale
    return loss


@compiled
def score_words(
    kernel: Floats,
    bias: Floats,
    states: Floats,
    known: Indices,
    wanted: PackedTargets,
    losses: Floats,
    d_rows: Floats,
    d_kernel: Floats,
    d_bias: Floats,
    logits: Floats,
    columns: Floats,
    sums: Floats,
) -> None:
    """Each group's weighted cross-entropy, with its gradients, which are taken while the logits are in the cache.

    It scores WIDTH rows at a time, so that a word's logits are one vector.
    """
    for group in range(len(losses)):
        losses[group] = 0
    _clear(d_kernel)
    _clear(d_bias)
    count, rows, logit = known[()], states[len(states) - len(d_rows) :], vectors(logits)[:, 0]
    rounded_count = (count + ROWS - 1) // ROWS * ROWS
    for first in range(0, wanted.layout.chunks[()] * CHUNK, WIDTH):
        gru, group = wanted.layout.grus[first // CHUNK], wanted.groups[first // CHUNK]
        hidden, d_hidden = rows[first : first + WIDTH], d_rows[first : first + WIDTH]
        for row in range(WIDTH):
            for j in range(len(columns)):
                columns[j, row] = hidden[row, j]
        set_product(vectors(logits)[:rounded_count], kernel[gru], vectors(columns))
        for word in range(count):
            logit[word] = logit[word] + bias[word, gru]

        losses[group] += _score_rows(logits[:count], wanted.targets[first:], wanted.weights[first:], sums)

        for word in range(count):
            d_bias[group, word] += total(logit[word])
        _clear(logits[count:rounded_count])
        _clear(d_hidden)
        for word in range(0, rounded_count, _WORD_TILE):
            end = min(word + _WORD_TILE, rounded_count)
            add_product(vectors(d_hidden), logits[word:end].T, vectors(kernel)[gru, word:end])
            add_product(vectors(d_kernel)[group, word:end], logits[word:end], vectors(hidden))
