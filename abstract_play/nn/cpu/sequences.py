"""Runs one GRU over sequences of vectors with the packed kernel: each vector is a word of its own."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstract_play.nn.cpu.packed import pad_grus, pad_sizes, states_at
from abstract_play.nn.cpu.packing import CHUNK, LANES, WORD_CHUNK, PackedBatch
from abstract_play.nn.gru import Grus


def read_sequences(inputs: Array, gru: Grus, start: Array, keep: Array) -> Array:
    """`gru.read_sequences`. A strip has LANES of the sequences."""
    (steps, count), size = keep.shape, start.shape[1]
    strip_rows, strips = -(-steps * LANES // CHUNK) * CHUNK, -(-count // LANES)
    step, sequence = np.indices(keep.shape, np.uint32)
    rows, start_rows = sequence // LANES * strip_rows + step * LANES + sequence % LANES, 1 + count
    blank = np.zeros(strips * strip_rows, np.uint32)
    words = np.arange(keep.size + -keep.size % WORD_CHUNK, dtype=np.uint32) % keep.size
    before = np.where(step > 0, start_rows + rows - LANES, 1 + sequence)
    layout = PackedBatch(
        parents=jnp.asarray(blank).at[rows].set(jnp.where(keep, before, 0)),  # type: ignore[arg-type]
        inputs=np.bincount(rows.ravel(), np.arange(keep.size), len(blank)).astype(np.uint32),
        grus=blank[::CHUNK],
        chunks=np.array(len(blank) // CHUNK, np.uint32),
        strips=np.int32(strip_rows) * (np.arange(strips)[:, None] + [0, 1]).astype(np.int32),
        strip_count=np.array(strips, np.uint32),
        words=words,
        word_grus=np.zeros(len(words) // WORD_CHUNK, np.uint32),
        word_chunks=np.array(len(words) // WORD_CHUNK, np.uint32),
    )
    embedding, grus = pad_sizes(inputs.reshape(keep.size, -1), 1), pad_grus(jax.tree.map(lambda own: own[None], gru))
    starts = pad_sizes(jnp.pad(start, ((1, 0), (0, 0))), 1)  # A reset takes the first, which is zero.
    states = states_at(embedding, grus, starts, layout, jnp.asarray(start_rows + rows.ravel()))
    return states[:, :size].reshape(steps, count, size)
