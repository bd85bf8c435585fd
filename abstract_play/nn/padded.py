"""Runs GRUs over padded texts: the kernel for GPUs and TPUs, and the plain statement of the mathematics.

An accelerator pays for each step of a loop and hardly at all for its width. So every text gets a lane of its own,
groups of one shape advance together, the input projection stays outside the loop, and the loop is unrolled.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from abstract_play.nn.gru import Grus, Readout, matmul, unroll
from abstract_play.nn.vocabulary import END


class Padded(NamedTuple):
    """Lists of ids, padded to one width."""

    values: Array  # [..., T] Zero after the end.
    lengths: Array  # [...]

    @property
    def mask(self) -> Array:
        """Which places [..., T] hold an id."""
        return jnp.arange(self.values.shape[-1]) < self.lengths[..., None]


class PaddedTargets(NamedTuple):
    """One group of texts to decode. Each of N start states writes K texts, told apart by their markers."""

    texts: Padded  # [N, K, T]
    markers: Array  # [K]


def gather(values: Array, offsets: Array, ids: Array, width: int) -> Padded:
    """Pads the lists `ids` [...] of a `vocabulary.Lists` to `width`."""
    lengths, places = offsets[ids + 1] - offsets[ids], jnp.arange(width)
    return Padded(jnp.where(places < lengths[..., None], values[offsets[ids][..., None] + places], 0), lengths)


def encode(embedding: Array, grus: Grus, texts: Sequence[Padded], dtype: str) -> list[Array]:
    """The final states [N, H] of each group of texts [N, T]."""

    def final_states(gru: Grus, group: Padded) -> Array:
        starts = jnp.zeros((len(group.lengths), gru.hidden_kernel.shape[0]))
        states = jnp.concatenate([starts[None], _states(embedding, gru, starts, group.values, dtype)])
        return states[group.lengths, jnp.arange(len(starts))]

    finals: list[Array] = []
    for _, alike in groupby(texts, key=lambda group: group.values.shape):
        stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *alike)
        members = slice(len(finals), len(finals) + len(stacked.lengths))
        finals += list(jax.vmap(final_states)(Grus(*(weights[members] for weights in grus)), stacked))
    return finals


def decode(
    embedding: Array,
    grus: Grus,
    readout: Readout,
    gru: int,
    starts: Array,
    targets: PaddedTargets,
    known: Array,
    dtype: str,
) -> Array:
    """The negative log-likelihood [N] of the texts that decoder `gru` should write from each of `starts` [N, H]."""
    count, kinds, width = targets.texts.values.shape
    words, lengths = targets.texts.values.reshape(-1, width), targets.texts.lengths.reshape(-1)
    inputs = jnp.concatenate([jnp.tile(targets.markers, count)[:, None], words], axis=1)
    places = jnp.arange(width + 1)[:, None]
    wanted = jnp.where(places < lengths, jnp.roll(inputs.T, -1, axis=0), END)  # [T + 1, N K]

    weights = Grus(*(stack[gru] for stack in grus))
    states = _states(embedding, weights, jnp.repeat(starts, kinds, axis=0), inputs, dtype)
    bias = jnp.where(jnp.arange(len(readout.bias)) < known, readout.bias[:, gru], -jnp.inf)

    @jax.checkpoint  # Logits are by far the largest array, and cheap to compute twice.
    def surprise(states: Array, wanted: Array) -> Array:
        logits = matmul(states, readout.kernel[:, gru].T, dtype) + bias
        return jax.nn.logsumexp(logits, axis=-1) - jnp.take_along_axis(logits, wanted[..., None], axis=-1)[..., 0]

    surprises = lax.map(lambda step: surprise(*step), (states, wanted), batch_size=64)
    return jnp.where(places <= lengths, surprises, 0).sum(0).reshape(count, kinds).sum(1)


def _states(embedding: Array, gru: Grus, starts: Array, words: Array, dtype: str) -> Array:
    """One GRU's states [T, N, H] after each of `words` [N, T]."""
    from_inputs = matmul(embedding[words.T], gru.input_kernel, dtype) + gru.input_bias
    return unroll(from_inputs, gru.hidden_kernel, gru.hidden_bias, starts, dtype=dtype)
