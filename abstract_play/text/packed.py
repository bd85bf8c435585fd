"""Runs GRUs over a tape: the kernel for CPUs. Gives JAX the compiled loops of `kernels`, with their gradients."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from abstract_play.text import foreign, kernels
from abstract_play.text.gru import Grus, Readout
from abstract_play.text.tape import CHUNK, LANES, WORD_CHUNK, PackedTargets, PackedTexts, Tape
from abstract_play.text.vectors import WIDTH


def encode(embedding: Array, grus: Grus, texts: PackedTexts) -> list[Array]:
    """The final states [N, H] of each group of texts."""
    size = grus.hidden_kernel.shape[1]
    states = _states(*_widened(embedding, grus, jnp.zeros((1, size))), texts.tape)
    # One gather has one scatter as its gradient; a gather for each group would fill a tape of zeros for each.
    last = states.at[jnp.concatenate(texts.last_rows)].get(mode="promise_in_bounds")
    return list(lax.split(last[:, :size], [len(rows) for rows in texts.last_rows]))


def decode(
    embedding: Array, grus: Grus, readout: Readout, starts: Array, targets: PackedTargets, known: Array
) -> Array:
    """Each group's negative log-likelihood, summed over its texts, from `starts` [groups, N, H]."""
    states = _states(*_widened(embedding, grus, starts.reshape(-1, starts.shape[-1])), targets.tape)
    return _cross_entropy(len(starts), _pad(readout.kernel, 2).swapaxes(0, 1), readout.bias, states, targets, known)


def _pad(array: Array, *axes: int) -> Array:
    return jnp.pad(array, [(0, -size % WIDTH if axis in axes else 0) for axis, size in enumerate(array.shape)])


def _widened(embedding: Array, grus: Grus, starts: Array) -> tuple[Array, Grus, Array]:
    """With E and H as multiples of WIDTH. A unit with zero weights stays at zero."""

    def widen(array: Array) -> Array:  # [G, ..., 3H]
        by_gate = _pad(array.reshape(*array.shape[:-1], 3, -1), *((2,) if array.ndim == 2 else (1, 3)))
        return lax.collapse(by_gate, array.ndim - 1)

    return _pad(embedding, 1), Grus._make(map(widen, grus)), _pad(starts, 1)


@jax.custom_vjp
def _states(embedding: Array, grus: Grus, starts: Array, tape: Tape) -> Array:
    """The start states, followed by the state after each row in use: [len(starts) + R, H]."""
    return _states_forward(embedding, grus, starts, tape)[0]


def _states_forward(embedding: Array, grus: Grus, starts: Array, tape: Tape) -> tuple[Array, tuple]:
    rows, size = len(tape.parents), starts.shape[1]
    outputs = [(len(starts) + rows, size), (rows, 4 * size)]
    scratch = [(len(tape.words), 3 * size), (WORD_CHUNK, embedding.shape[1]), (LANES, size), (LANES, 3 * size)]
    states, gates, *_ = foreign.call(kernels.run_grus, (embedding, grus, starts, tape), outputs + scratch)
    return states, (embedding, grus, states, gates, tape)


def _states_backward(saved: tuple, d_states: Array) -> tuple:
    embedding, grus, states, gates, tape = saved
    size = states.shape[1]
    inputs = d_states, embedding, grus.input_kernel.mT, grus.hidden_kernel.mT, states, gates, tape
    outputs = [0, embedding.shape, *(own.shape for own in grus)]
    scratch = [
        (len(tape.words), 3 * size),
        (WORD_CHUNK, embedding.shape[1]),
        (CHUNK, size),
        (CHUNK, 3 * size),
        (LANES, size),
    ]
    d_states, d_embedding, *d_grus = foreign.call(kernels.undo_grus, inputs, outputs + scratch)[: len(outputs)]
    return d_embedding, Grus(*d_grus), d_states[: len(states) - len(gates)], None


_states.defvjp(_states_forward, _states_backward)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _cross_entropy(
    groups: int, kernel: Array, bias: Array, states: Array, targets: PackedTargets, known: Array
) -> Array:
    """Each group's weighted cross-entropy [groups] over the first `known` words, for `kernel` [G, V, H]."""
    return _cross_entropy_forward(groups, kernel, bias, states, targets, known)[0]


def _cross_entropy_forward(
    groups: int, kernel: Array, bias: Array, states: Array, targets: PackedTargets, known: Array
) -> tuple:
    tape, (decoders, words, size) = targets.tape, kernel.shape
    inputs = kernel, bias, states, jnp.uint32(known), tape.grus, tape.chunks, *targets[1:]
    outputs = [(groups,), states.shape, (groups, words, size), (groups, words)]
    scratch = [(words, WIDTH), (size, WIDTH), (2, WIDTH)]
    losses, *gradients = foreign.call(kernels.score_words, inputs, outputs + scratch)[: len(outputs)]
    group_grus = jnp.zeros(groups, jnp.uint32).at[targets.groups].max(tape.grus)
    return losses, (*gradients, jax.nn.one_hot(group_grus, decoders), targets.groups)


def _cross_entropy_backward(groups: int, saved: tuple, d_losses: Array) -> tuple:
    d_states, d_kernels, d_biases, group_grus, chunk_groups = saved
    shares = d_losses[:, None] * group_grus  # [groups, G]
    d_kernel: Any = sum(d_kernels[group] * shares[group, :, None, None] for group in range(groups))
    d_bias: Any = sum(d_biases[group, :, None] * shares[group] for group in range(groups))
    row_scales = jnp.repeat(d_losses[chunk_groups], CHUNK)
    # XLA leaves a loop scalar if it fuses a gather into it; see `compiling`.
    row_scales = lax.optimization_barrier(jnp.pad(row_scales, (len(d_states) - len(row_scales), 0)))
    return d_kernel, d_bias, d_states * row_scales[:, None], None, None


_cross_entropy.defvjp(_cross_entropy_forward, _cross_entropy_backward)
