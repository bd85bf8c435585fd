"""Runs GRUs over a tape: the kernel for CPUs.

Every loop runs over the chunks in use, a number known only at run time. JAX cannot differentiate such loops, so the
backward passes are written out. They keep only the states, recompute the gates a chunk at a time, and take the weight
gradients as one product a chunk instead of one a step.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from abstract_play.text.gru import Grus, Readout, cell, gates, matmul
from abstract_play.text.tape import CHUNK, LANES, WORD_CHUNK, PackedTargets, PackedTexts, Tape

WORD_TILE = 128  # The softmax visits only the tiles of the vocabulary that hold known words.

Carry = TypeVar("Carry")
_apart = lax.optimization_barrier  # XLA leaves a loop scalar if it fuses a gather into it; see `compiling`.


def encode(embedding: Array, grus: Grus, texts: PackedTexts, dtype: str) -> list[Array]:
    """The final states [N, H] of each group of texts."""
    states = _states(embedding, grus, jnp.zeros((1, grus.hidden_kernel.shape[1])), texts.tape, dtype)
    sizes = [len(rows) for rows in texts.last_rows]
    # One gather has one scatter as its gradient; a gather for each group would fill a tape of zeros for each.
    return list(lax.split(_take(states, jnp.concatenate(texts.last_rows)), sizes))


def decode(
    embedding: Array, grus: Grus, readout: Readout, starts: Array, targets: PackedTargets, known: Array, dtype: str
) -> Array:
    """Each group's negative log-likelihood, summed over its texts, from `starts` [groups, N, H]."""
    states = _states(embedding, grus, starts.reshape(-1, starts.shape[-1]), targets.tape, dtype)
    return _cross_entropy(dtype, len(starts), readout, states, targets, known)


def _states(embedding: Array, grus: Grus, starts: Array, tape: Tape, dtype: str) -> Array:
    table = _project(dtype, embedding, grus.input_kernel, grus.input_bias, tape)
    return _recur(dtype, table, grus.hidden_kernel, grus.hidden_bias, starts, tape)


def _loop(count: Any, body: Callable[[Array, Carry], Carry], carry: Carry) -> Carry:
    return lax.fori_loop(jnp.uint32(0), jnp.uint32(count), body, carry)


def _take(array: Any, rows: Array) -> Array:
    return array.at[rows].get(mode="promise_in_bounds")


def _add_at(array: Array, rows: Array, values: Array) -> Array:
    return array.at[rows].add(_apart(values), mode="promise_in_bounds")


def _item(array: Any, index: Array) -> Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False)


def _rows(array: Any, start: Array, count: int) -> Array:
    return lax.dynamic_slice_in_dim(array, start, count)


def _put(array: Array, start: Array | int, values: Array) -> Array:
    return lax.dynamic_update_slice_in_dim(array, _apart(values), start, 0)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _project(dtype: str, embedding: Array, kernel: Array, bias: Array, tape: Tape) -> Array:
    """The input projection [W, 3H] of each of the tape's words."""

    def project_chunk(chunk: Array, table: Array) -> Array:
        gru, words = _item(tape.word_grus, chunk), _rows(tape.words, chunk * WORD_CHUNK, WORD_CHUNK)
        projected = matmul(_take(embedding, words), _item(kernel, gru), dtype) + _item(bias, gru)
        return _put(table, chunk * WORD_CHUNK, projected)

    return _loop(tape.word_chunks, project_chunk, jnp.zeros((len(tape.words), kernel.shape[-1])))


def _project_forward(dtype: str, embedding: Array, kernel: Array, bias: Array, tape: Tape) -> tuple[Array, tuple]:
    return _project(dtype, embedding, kernel, bias, tape), (embedding, kernel, bias, tape)


def _project_backward(dtype: str, saved: tuple, d_table: Array) -> tuple:
    embedding, kernel, bias, tape = saved
    transposed = kernel.mT

    def add_chunk(chunk: Array, gradients: tuple) -> tuple:
        d_embedding, d_kernel, d_bias = gradients
        gru, words = _item(tape.word_grus, chunk), _rows(tape.words, chunk * WORD_CHUNK, WORD_CHUNK)
        d_projected = _rows(d_table, chunk * WORD_CHUNK, WORD_CHUNK)
        return (
            _add_at(d_embedding, words, matmul(d_projected, _item(transposed, gru), dtype)),
            _add_at(d_kernel, gru, matmul(_take(embedding, words).T, d_projected, dtype)),
            _add_at(d_bias, gru, d_projected.sum(0)),
        )

    return *_loop(tape.word_chunks, add_chunk, jax.tree.map(jnp.zeros_like, (embedding, kernel, bias))), None


_project.defvjp(_project_forward, _project_backward)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(dtype: str, table: Array, kernel: Array, bias: Array, starts: Array, tape: Tape) -> Array:
    """The start states, followed by the state after each row: [len(starts) + R, H]."""

    def run_chunk(chunk: Array, states: Array) -> Array:
        gru = _item(tape.grus, chunk)
        gru_kernel, gru_bias = _item(kernel, gru).astype(dtype), _item(bias, gru)

        def step(index: Array, states: Array) -> Array:
            row = chunk * CHUNK + index * LANES
            before = _apart(_take(states, _rows(tape.parents, row, LANES)))
            from_input = _apart(_take(table, _rows(tape.inputs, row, LANES)))
            return _put(
                states, len(starts) + row, cell(from_input, matmul(before, gru_kernel, dtype) + gru_bias, before)
            )

        return _loop(CHUNK // LANES, step, states)

    return _loop(tape.chunks, run_chunk, _put(jnp.zeros((len(starts) + len(tape.parents), starts.shape[1])), 0, starts))


def _recur_forward(dtype: str, table: Array, kernel: Array, bias: Array, starts: Array, tape: Tape) -> tuple:
    states = _recur(dtype, table, kernel, bias, starts, tape)
    return states, (table, kernel, bias, states, tape)


def _recur_backward(dtype: str, saved: tuple, d_states: Array) -> tuple:
    table, kernel, bias, states, tape = saved
    start_rows, size = len(states) - len(tape.parents), states.shape[1]
    transposed = kernel.mT

    def scale(d_after: Array, slopes: Array) -> Array:
        return _apart(d_after[:, None] * slopes).reshape(-1, 3 * size)

    def undo_chunk(done: Array, gradients: tuple) -> tuple:
        d_states, d_table, d_kernel, d_bias = gradients
        chunk = tape.chunks - 1 - done
        gru, first = _item(tape.grus, chunk), chunk * CHUNK
        parents, inputs = _rows(tape.parents, first, CHUNK), _rows(tape.inputs, first, CHUNK)
        before, from_input = _apart((_take(states, parents), _take(table, inputs)))
        from_state = matmul(before, _item(kernel, gru), dtype) + _apart(_item(bias, gru))
        reset, update, candidate = _apart(gates(from_input, from_state))

        # The slope of the new state in each gate's projection. A step's gradient is these times the gradient it gets.
        candidate_slope = (1 - update) * (1 - candidate**2)
        reset_slope = candidate_slope * from_state[:, 2 * size :] * reset * (1 - reset)
        update_slope = (before - candidate) * update * (1 - update)
        input_slopes = _apart(jnp.stack([reset_slope, update_slope, candidate_slope], axis=1))
        state_slopes = _apart(jnp.stack([reset_slope, update_slope, candidate_slope * reset], axis=1))
        gru_transposed = _item(transposed, gru).astype(dtype)

        def undo_step(done: Array, d_states: Array) -> Array:
            row = CHUNK - LANES - done * LANES
            d_after = _apart(_rows(d_states, start_rows + first + row, LANES))
            d_before = matmul(scale(d_after, _rows(state_slopes, row, LANES)), gru_transposed, dtype)
            return _add_at(d_states, _rows(parents, row, LANES), d_before + d_after * _rows(update, row, LANES))

        d_states = _loop(CHUNK // LANES, undo_step, d_states)
        d_after = _apart(_rows(d_states, start_rows + first, CHUNK))
        d_from_state = _apart(scale(d_after, state_slopes))
        return (
            d_states,
            _add_at(d_table, inputs, scale(d_after, input_slopes)),
            _add_at(d_kernel, gru, matmul(before.T, d_from_state, dtype)),
            _add_at(d_bias, gru, d_from_state.sum(0)),
        )

    zeros = jax.tree.map(jnp.zeros_like, (table, kernel, bias))
    d_states, *d_weights = _loop(tape.chunks, undo_chunk, (d_states, *zeros))
    return *d_weights, d_states[:start_rows], None


_recur.defvjp(_recur_forward, _recur_backward)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _cross_entropy(
    dtype: str, groups: int, readout: Readout, states: Array, targets: PackedTargets, known: Array
) -> Array:
    """Each group's weighted cross-entropy [groups], under a softmax over the first `known` words."""
    return _cross_entropy_forward(dtype, groups, readout, states, targets, known)[0]


def _cross_entropy_forward(
    dtype: str, groups: int, readout: Readout, states: Array, targets: PackedTargets, known: Array
) -> tuple:
    """Takes each group's gradient too, while a chunk's logits are in the cache, so that they are never stored."""
    tape, (words, decoders, size) = targets.tape, readout.kernel.shape
    start_rows, tiles = len(states) - len(tape.parents), words // WORD_TILE
    tiles_used = (known + WORD_TILE - 1) // WORD_TILE
    bias = jnp.where(jnp.arange(words) < known, readout.bias.T, -jnp.inf).reshape(decoders * tiles, WORD_TILE)

    def kernel(gru: Array, tile: Array) -> Array:
        return lax.dynamic_slice(readout.kernel, (tile * WORD_TILE, gru, jnp.uint32(0)), (WORD_TILE, 1, size))[:, 0]

    # Logits are [words, rows], so that sums over words add whole rows.
    def score_chunk(chunk: Array, carry: tuple) -> tuple:
        losses, d_states, d_kernel, d_bias, logits = carry
        gru, group, first = _item(tape.grus, chunk), _item(targets.groups, chunk), chunk * CHUNK
        hidden = _apart(_rows(states, start_rows + first, CHUNK))
        hidden_columns = _apart(hidden.T)
        wanted, weights = _apart((_rows(targets.targets, first, CHUNK), _rows(targets.weights, first, CHUNK)))

        def score_tile(tile: Array, carry: tuple) -> tuple:
            logits, top, total = carry
            scores = _apart(
                matmul(kernel(gru, tile), hidden_columns, dtype) + _apart(_item(bias, gru * tiles + tile))[:, None]
            )
            new_top = _apart(jnp.maximum(top, scores.max(0)))
            total = total * jnp.exp(top - new_top) + _apart(jnp.exp(scores - new_top)).sum(0)
            return _put(logits, tile * WORD_TILE, scores), new_top, total

        logits, top, total = _loop(tiles_used, score_tile, (logits, jnp.full(CHUNK, -jnp.inf), jnp.zeros(CHUNK)))
        log_total = top + jnp.log(total)
        wanted_logits = logits.at[wanted, jnp.arange(CHUNK, dtype=jnp.uint32)].get(mode="promise_in_bounds")

        def undo_tile(tile: Array, gradients: tuple) -> tuple:
            d_hidden, d_kernel, d_bias = gradients
            is_wanted = jnp.arange(WORD_TILE, dtype=jnp.uint32)[:, None] == _apart(wanted - tile * WORD_TILE)
            scores = _apart(_rows(logits, tile * WORD_TILE, WORD_TILE))
            d_scores = _apart((jnp.exp(scores - log_total) - is_wanted) * weights)
            return (
                d_hidden + matmul(d_scores.T, _apart(kernel(gru, tile)), dtype),
                _add_at(d_kernel, group * tiles + tile, matmul(d_scores, hidden, dtype)),
                _add_at(d_bias, group * tiles + tile, d_scores.sum(1)),
            )

        d_hidden, d_kernel, d_bias = _loop(tiles_used, undo_tile, (jnp.zeros((CHUNK, size)), d_kernel, d_bias))
        losses = _add_at(losses, group, jnp.sum(weights * (log_total - wanted_logits)))
        return losses, _put(d_states, start_rows + first, d_hidden), d_kernel, d_bias, logits

    zeros = [groups, states.shape, (groups * tiles, WORD_TILE, size), (groups * tiles, WORD_TILE), (words, CHUNK)]
    losses, d_states, d_kernel, d_bias, _ = _loop(tape.chunks, score_chunk, tuple(map(jnp.zeros, zeros)))
    group_grus = jnp.zeros(groups, jnp.uint32).at[targets.groups].max(tape.grus)
    d_readout = Readout(d_kernel.reshape(groups, words, size), d_bias.reshape(groups, words))
    return losses, (d_readout, d_states, jax.nn.one_hot(group_grus, decoders), targets.groups)


def _cross_entropy_backward(dtype: str, groups: int, saved: tuple, d_losses: Array) -> tuple:
    d_readout, d_states, group_grus, chunk_groups = saved
    shares = d_losses[:, None] * group_grus  # [groups, G]
    d_kernel: Any = sum(d_readout.kernel[group, :, None] * shares[group, :, None] for group in range(groups))
    d_bias: Any = sum(d_readout.bias[group, :, None] * shares[group] for group in range(groups))
    row_scales = jnp.repeat(d_losses[chunk_groups], CHUNK)
    row_scales = _apart(jnp.pad(row_scales, (len(d_states) - len(row_scales), 0)))
    return Readout(d_kernel, d_bias), d_states * row_scales[:, None], None, None


_cross_entropy.defvjp(_cross_entropy_forward, _cross_entropy_backward)
