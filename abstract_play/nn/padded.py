"""Runs GRUs over padded texts with a plain scan. It states the mathematics, and the faster layouts are held to it."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from abstract_play.nn.gru import Grus, Readout, lookup, matmul, surprises, unroll
from abstract_play.nn.vocabulary import END, Lists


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


def pad(lists: Lists, ids: np.ndarray, width: int) -> Padded:
    """Pads the lists `ids` [...] to `width`, on the host."""
    lengths, values = lists.lengths(ids), np.zeros((*ids.shape, width), np.int32)
    values[np.arange(width) < lengths[..., None]] = lists.join(ids.ravel())
    return Padded(values, lengths)  # type: ignore[arg-type]


def encode(embedding: Array, grus: Grus, texts: Sequence[Padded], dtype: str) -> list[Array]:
    """The final states [N, H] of each group of texts [N, T]."""
    finals = []
    for gru, group in enumerate(texts):
        starts = jnp.zeros((len(group.lengths), grus.hidden_kernel.shape[1]))
        states = jnp.concatenate([starts[None], _states(embedding, grus.take(gru), starts, group, dtype)])
        finals.append(states[group.lengths, jnp.arange(len(starts))])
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
    inputs = Padded(jnp.concatenate([jnp.tile(targets.markers, count)[:, None], words], axis=1), lengths + 1)
    wanted = jnp.where(jnp.arange(width + 1)[:, None] < lengths, jnp.roll(inputs.values.T, -1, axis=0), END)
    states = _states(embedding, grus.take(gru), jnp.repeat(starts, kinds, axis=0), inputs, dtype)
    each = surprises(readout, gru, states.reshape(wanted.size, -1), wanted.ravel(), known, dtype).reshape(wanted.shape)
    return jnp.where(inputs.mask.T, each, 0).sum(0).reshape(count, kinds).sum(1)


def _states(embedding: Array, gru: Grus, starts: Array, texts: Padded, dtype: str) -> Array:
    """One GRU's states [T, N, H] after each word of `texts` [N, T]."""
    from_inputs = matmul(lookup(embedding, texts.values.T, texts.mask.T), gru.input_kernel, dtype) + gru.input_bias
    return unroll(from_inputs, gru.hidden_kernel, gru.hidden_bias, starts, dtype=dtype)
