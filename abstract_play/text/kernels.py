"""The loops over a tape, compiled by Numba: the GRUs, their gradients, and the decoders' softmax.

`packed` gives the shapes, and calls these with the inputs first, then the outputs, then scratch space. E and H are
multiples of WIDTH. No index is checked. Of outputs with a row for each of the tape's, only those in use are written.
"""

import math
from typing import Any, TypeAlias

from abstract_play.text.foreign import compiled
from abstract_play.text.tape import CHUNK, LANES, WORD_CHUNK
from abstract_play.text.vectors import (
    ROWS,
    WIDTH,
    add_product,
    exp,
    maximum,
    repeated,
    set_product,
    total,
    vectors,
)

Floats: TypeAlias = Any
Vectors: TypeAlias = Any
Indices: TypeAlias = Any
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
def run_grus(
    embedding: Floats,
    input_kernel: Floats,
    input_bias: Floats,
    hidden_kernel: Floats,
    hidden_bias: Floats,
    starts: Floats,
    parents: Indices,
    inputs: Indices,
    grus: Indices,
    chunks: Indices,
    words: Indices,
    word_grus: Indices,
    word_chunks: Indices,
    states: Floats,
    gates: Floats,
    table: Floats,
    embedded: Floats,
    before: Floats,
    from_state: Floats,
) -> None:
    """Keeps each row's `gates` for the gradient: reset, update, candidate, and the candidate's share of the state."""
    for chunk in range(word_chunks[()]):
        gru, first = word_grus[chunk], chunk * WORD_CHUNK
        _gather(vectors(embedded), vectors(embedding), words[first:])
        for row in range(first, first + WORD_CHUNK):
            for j in range(vectors(table).shape[1]):
                vectors(table)[row, j] = vectors(input_bias)[gru, j]
        add_product(vectors(table)[first : first + WORD_CHUNK], embedded, vectors(input_kernel)[gru])

    state, size = vectors(states), vectors(states).shape[1]
    for row in range(len(starts)):
        for j in range(size):
            state[row, j] = vectors(starts)[row, j]
    for first in range(0, chunks[()] * CHUNK, LANES):
        gru = grus[first // CHUNK]
        _gather(vectors(before), state, parents[first:])
        set_product(vectors(from_state), before, vectors(hidden_kernel)[gru])
        for lane in range(LANES):
            row, bias = first + lane, vectors(hidden_bias)[gru]
            word, hidden, kept = vectors(table)[inputs[row]], vectors(from_state)[lane], vectors(gates)[row]
            for j in range(2 * size):
                kept[j] = 1 / (1 + exp(0 - word[j] - hidden[j] - bias[j]))
            for j in range(size):
                share = hidden[2 * size + j] + bias[2 * size + j]
                candidate = 1 - 2 / (1 + exp(2 * (word[2 * size + j] + kept[j] * share)))
                kept[2 * size + j], kept[3 * size + j] = candidate, share
                state[len(starts) + row, j] = candidate + kept[size + j] * (vectors(before)[lane, j] - candidate)


@compiled
def undo_grus(
    d_given: Floats,
    given_rows: Indices,
    given_scales: Floats,
    embedding: Floats,
    input_transposed: Floats,
    hidden_transposed: Floats,
    states: Floats,
    gates: Floats,
    parents: Indices,
    inputs: Indices,
    grus: Indices,
    chunks: Indices,
    words: Indices,
    word_grus: Indices,
    word_chunks: Indices,
    d_states: Floats,
    d_embedding: Floats,
    d_input_kernel: Floats,
    d_input_bias: Floats,
    d_hidden_kernel: Floats,
    d_hidden_bias: Floats,
    d_table: Floats,
    embedded: Floats,
    before: Floats,
    d_from_state: Floats,
    d_before: Floats,
) -> None:
    """Takes the gradients of some states back to the weights, and to the start states: the first rows of `d_states`."""
    d_state, size, start_rows = vectors(d_states), vectors(states).shape[1], len(states) - len(parents)
    used = d_states[: start_rows + chunks[()] * CHUNK], d_table[: word_chunks[()] * WORD_CHUNK]
    for floats in (*used, d_embedding, d_input_bias, d_hidden_bias):
        _clear(floats)
    for gru in range(len(d_input_kernel)):
        _clear(d_input_kernel[gru])
        _clear(d_hidden_kernel[gru])
    for index in range(len(given_rows)):
        row = given_rows[index]
        for j in range(size if row < len(used[0]) else 0):
            d_state[row, j] = d_state[row, j] + vectors(d_given)[index, j] * given_scales[index]

    for chunk in range(chunks[()] - 1, -1, -1):
        gru, first = grus[chunk], chunk * CHUNK
        _gather(vectors(before), vectors(states), parents[first:])
        for step in range(CHUNK - LANES, -1, -LANES):
            for lane in range(LANES):
                row = first + step + lane
                kept, d_word, d_hidden = (
                    vectors(gates)[row],
                    vectors(d_table)[inputs[row]],
                    vectors(d_from_state)[step + lane],
                )
                for j in range(size):
                    reset, update, candidate, d_after = (
                        kept[j],
                        kept[size + j],
                        kept[2 * size + j],
                        d_state[start_rows + row, j],
                    )
                    d_candidate = d_after * (1 - update) * (1 - candidate * candidate)
                    d_reset = d_candidate * kept[3 * size + j] * reset * (1 - reset)
                    d_update = d_after * (vectors(before)[step + lane, j] - candidate) * update * (1 - update)
                    d_hidden[j], d_hidden[size + j], d_hidden[2 * size + j] = d_reset, d_update, d_candidate * reset
                    d_word[j] = d_word[j] + d_reset
                    d_word[size + j] = d_word[size + j] + d_update
                    d_word[2 * size + j] = d_word[2 * size + j] + d_candidate
                    vectors(d_before)[lane, j] = d_after * update
                _add_row(vectors(d_hidden_bias), gru, vectors(d_from_state), step + lane)
            add_product(vectors(d_before), d_from_state[step : step + LANES], vectors(hidden_transposed)[gru])
            for lane in range(LANES):
                _add_row(d_state, parents[first + step + lane], vectors(d_before), lane)
        add_product(vectors(d_hidden_kernel)[gru], before.T, vectors(d_from_state))

    for chunk in range(word_chunks[()]):
        gru, first = word_grus[chunk], chunk * WORD_CHUNK
        d_projected = d_table[first : first + WORD_CHUNK]
        _gather(vectors(embedded), vectors(embedding), words[first:])
        add_product(vectors(d_input_kernel)[gru], embedded.T, vectors(d_projected))
        set_product(vectors(embedded), d_projected, vectors(input_transposed)[gru])
        for row in range(WORD_CHUNK):
            _add_row(vectors(d_embedding), words[first + row], vectors(embedded), row)
            _add_row(vectors(d_input_bias), gru, vectors(d_projected), row)


@compiled
def score_words(
    kernel: Floats,
    bias: Floats,
    states: Floats,
    known: Indices,
    grus: Indices,
    chunks: Indices,
    targets: Indices,
    weights: Floats,
    groups: Indices,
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
    _clear(d_bias)
    for group in range(len(losses)):
        losses[group] = 0
        _clear(d_kernel[group])
    count, start_rows, logit = known[()], len(states) - len(targets), vectors(logits)[:, 0]
    rounded_count = (count + ROWS - 1) // ROWS * ROWS
    for first in range(0, chunks[()] * CHUNK, WIDTH):
        gru, group = grus[first // CHUNK], groups[first // CHUNK]
        hidden = states[start_rows + first : start_rows + first + WIDTH]
        for row in range(WIDTH):
            for j in range(len(columns)):
                columns[j, row] = hidden[row, j]
        set_product(vectors(logits)[:rounded_count], kernel[gru], vectors(columns))

        top, summed = repeated(-math.inf), repeated(0)
        for word in range(count):
            logit[word] = logit[word] + bias[word, gru]
            top = maximum(logit[word], top)
        vectors(sums)[0, 0] = top
        for row in range(WIDTH):
            sums[0, row] -= logits[targets[first + row], row]
        for word in range(count):
            logit[word] = exp(logit[word] - top)
            summed = summed + logit[word]
        vectors(sums)[1, 0], loss = summed, 0.0
        for row in range(WIDTH):
            loss += weights[first + row] * (sums[0, row] + math.log(sums[1, row]))
            logits[targets[first + row], row] -= sums[1, row]
        losses[group] += loss

        scale = vectors(weights)[first // WIDTH] / summed
        for word in range(count):
            logit[word] = logit[word] * scale
            d_bias[group, word] += total(logit[word])
        _clear(logits[count:rounded_count])
        d_hidden = d_rows[first : first + WIDTH]
        _clear(d_hidden)
        for word in range(0, rounded_count, _WORD_TILE):
            end = min(word + _WORD_TILE, rounded_count)
            add_product(vectors(d_hidden), logits[word:end].T, vectors(kernel)[gru, word:end])
            add_product(vectors(d_kernel)[group, word:end], logits[word:end], vectors(hidden))
