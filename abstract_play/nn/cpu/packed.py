"""Runs GRUs over a packed batch. It gives JAX the compiled loops of `kernels`, with their gradients."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from abstract_play.nn.cpu import foreign, kernels
from abstract_play.nn.cpu.packing import CHUNK, LANES, WORD_CHUNK, PackedBatch, PackedTargets, PackedTexts
from abstract_play.nn.cpu.team import MOST_THREADS
from abstract_play.nn.cpu.vectors import WIDTH
from abstract_play.nn.gru import Grus, Readout


class _Saved(NamedTuple):
    """What the gradient of a run over a packed batch needs."""

    embedding: Array
    grus: Grus
    layout: PackedBatch
    states: Array  # [starts + R, H] The start states, followed by the state after each row.
    gates: Array  # [R, 4H]


def encode(embedding: Array, grus: Grus, texts: PackedTexts) -> list[Array]:
    """The final states [N, H] of each group of texts."""
    starts = pad_sizes(jnp.zeros((1, grus.hidden_kernel.shape[1]), jnp.float32), 1)
    states = states_at(pad_sizes(embedding, 1), pad_grus(grus), starts, texts.layout, jnp.concatenate(texts.last_rows))
    return list(lax.split(states[:, : grus.hidden_kernel.shape[1]], [len(rows) for rows in texts.last_rows]))


def decode(
    embedding: Array, grus: Grus, readout: Readout, starts: Array, targets: PackedTargets, known: Array
) -> Array:
    """Each group's negative log-likelihood, summed over its texts, from `starts` [groups, N, H]."""
    weights = pad_sizes(embedding, 1), pad_grus(grus), pad_sizes(readout.kernel, 2), readout.bias
    return _cross_entropy(*weights, pad_sizes(starts, 2), targets, jnp.uint32(known))


def pad_sizes(array: Array, *axes: int) -> Array:
    """Makes these sizes multiples of WIDTH. A unit with zero weights stays at zero."""
    return jnp.pad(array, [(0, -size % WIDTH if axis in axes else 0) for axis, size in enumerate(array.shape)])


def pad_grus(grus: Grus) -> Grus:
    """The same for the inputs and each gate."""
    by_gate = (weights.reshape(*weights.shape[:-1], 3, -1) for weights in grus)
    return Grus._make(
        lax.collapse(pad_sizes(part, 1, 3) if part.ndim == 4 else pad_sizes(part, 2), -2) for part in by_gate
    )


def _for_each_thread(*shapes: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [(MOST_THREADS, *shape) for shape in shapes]


def _forward(embedding: Array, grus: Grus, starts: Array, layout: PackedBatch) -> _Saved:
    rows, size = len(layout.parents), starts.shape[1]
    outputs = [(len(starts) + rows, size), (rows, 4 * size)]
    own = _for_each_thread((WORD_CHUNK, embedding.shape[1]), (LANES, size), (LANES, 3 * size))
    scratch = [(len(layout.words), 3 * size), *own]
    results = foreign.call(kernels.grus_forward, (embedding, grus, starts, layout), outputs, scratch)
    return _Saved(embedding, grus, layout, *results)


def _backward(saved: _Saved, d_given: Array, rows: Array, scales: Array) -> tuple[Array, Grus, Array]:
    """The gradients of `_forward`'s inputs, from those of its states' `rows` [K]: `d_given` [K, H] by `scales`."""
    embedding, grus, layout, states, gates = saved
    (count, width, _), size, words, strips = (
        grus.input_kernel.shape,
        states.shape[1],
        len(layout.words),
        len(layout.strips),
    )
    inputs = d_given, rows, scales, embedding, grus.input_kernel, grus.hidden_kernel, states, gates, layout
    outputs = [(len(states) - len(gates), size), embedding.shape, Grus._make(weights.shape for weights in grus)]
    scratch = [(count, 3 * size, width), (count, 3 * size, size), (len(gates), size), (len(gates), 3 * size)]
    scratch += [(strips, words), (strips, size, 3 * size), (strips, 3 * size), (words, 3 * size), (words, width)]
    scratch += _for_each_thread((WORD_CHUNK, width), (CHUNK, size), (CHUNK, 3 * size), (LANES, size))
    d_starts, d_embedding, d_grus = foreign.call(kernels.grus_backward, inputs, outputs, scratch)
    return d_embedding, d_grus, d_starts


@jax.custom_vjp
def states_at(embedding: Array, grus: Grus, starts: Array, layout: PackedBatch, rows: Array) -> Array:
    """The states [K, H] in `rows` [K], with padded weights."""
    return _states_at_forward(embedding, grus, starts, layout, rows)[0]


def _states_at_forward(
    embedding: Array, grus: Grus, starts: Array, layout: PackedBatch, rows: Array
) -> tuple[Array, tuple]:
    saved = _forward(embedding, grus, starts, layout)
    return saved.states.at[rows].get(mode="promise_in_bounds"), (saved, rows)


def _states_at_backward(residuals: tuple, d_states: Array) -> tuple:
    saved, rows = residuals
    return *_backward(saved, d_states, rows, jnp.ones(len(rows), jnp.float32)), None, None


states_at.defvjp(_states_at_forward, _states_at_backward)


@jax.custom_vjp
def _cross_entropy(
    embedding: Array, grus: Grus, kernel: Array, bias: Array, starts: Array, targets: PackedTargets, known: Array
) -> Array:
    """Each group's weighted cross-entropy over the first `known` words, for `kernel` [V, G, H] and `bias` [V, G]."""
    return _cross_entropy_forward(embedding, grus, kernel, bias, starts, targets, known)[0]


def _cross_entropy_forward(
    embedding: Array, grus: Grus, kernel: Array, bias: Array, starts: Array, targets: PackedTargets, known: Array
) -> tuple[Array, tuple]:
    layout, groups, (words, decoders, size) = targets.layout, len(starts), kernel.shape
    saved = _forward(embedding, grus, starts.reshape(-1, size), layout)
    inputs = kernel, bias, saved.states, known, targets
    outputs = [(groups,), (len(layout.parents), size), (words * groups, size), (groups, words)]
    pieces, own = len(targets.pieces), _for_each_thread((words, WIDTH), (size, WIDTH), (2, WIDTH))
    scratch = [(pieces,), (pieces, words, size), (pieces, words), *own]
    losses, *gradients = foreign.call(kernels.score_words, inputs, outputs, scratch)
    group_grus = jnp.zeros(groups, jnp.uint32).at[targets.groups].max(layout.grus)
    return losses, (saved, *gradients, jax.nn.one_hot(group_grus, decoders, dtype=jnp.float32), targets.groups)


def _cross_entropy_backward(residuals: tuple, d_losses: Array) -> tuple:
    saved, d_rows, d_kernels, d_biases, group_grus, chunk_groups = residuals
    groups, shares = len(d_losses), d_losses[:, None] * group_grus  # [groups, G]
    d_kernels = d_kernels.reshape(-1, groups, 1, d_rows.shape[1])
    d_kernel: Any = sum(d_kernels[:, group] * shares[group, :, None] for group in range(groups))
    d_bias: Any = sum(d_biases[group, :, None] * shares[group] for group in range(groups))
    rows = jnp.arange(len(saved.states), dtype=jnp.uint32)[-len(d_rows) :]
    d_embedding, d_grus, d_starts = _backward(saved, d_rows, rows, jnp.repeat(d_losses[chunk_groups], CHUNK))
    return d_embedding, d_grus, d_kernel, d_bias, d_starts.reshape(groups, -1, d_rows.shape[1]), None, None


_cross_entropy.defvjp(_cross_entropy_forward, _cross_entropy_backward)
