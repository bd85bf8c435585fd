"""Runs GRUs over texts that lie end to end in a fixed number of rows: the layout for GPUs and TPUs.

Lengths are data, so one compiled program serves texts of any length. Groups of one shape advance together.
Zeros appended to any array here change no result.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from abstract_play.nn import recurrence
from abstract_play.nn.capacity import pad_to
from abstract_play.nn.gru import Grus, Readout, lookup, matmul, surprises
from abstract_play.nn.vocabulary import Lists, TargetGroup

_MOST_PALLAS_UNITS = 256  # Its sums must fit in registers, and larger products fill the chip anyway.


@struct.dataclass
class Ragged:
    """One group of N texts."""

    words: Any  # [R] Zero after the last text.
    spans: recurrence.Spans
    in_pallas: bool = struct.field(pytree_node=False)  # Whether the Pallas kernel runs the loop.


class RaggedTexts(NamedTuple):
    """Texts to encode: for each GRU the distinct ones, and where each text is among them."""

    groups: tuple[Ragged, ...]
    places: tuple[Any, ...]  # None takes each once.


class RaggedTargets(NamedTuple):
    """One group of texts to decode."""

    inputs: Ragged  # Each text's marker and words.
    starts: Any  # [N] Which start state each text begins from.
    wanted: Any  # [R] The word that each row should predict.
    weights: Any  # [R] How many examples share the row.


def ragged(words: np.ndarray, lengths: np.ndarray, rows: int, count: int, in_pallas: bool) -> Ragged:
    """Texts, given end to end, with room for `count` of them in `rows`."""
    spans = recurrence.Spans(pad_to(lengths.cumsum() - lengths, count, np.int32), pad_to(lengths, count, np.int32))
    return Ragged(pad_to(words, rows), spans, in_pallas)


def ragged_targets(texts: Lists, group: TargetGroup, rows: int, count: int, in_pallas: bool) -> RaggedTargets:
    """Lays out a group for teacher forcing."""
    inputs, wanted, weights, lengths = group.forced(texts)
    laid_out = pad_to(group.starts, count), pad_to(wanted, rows), pad_to(weights, rows, np.float32)
    return RaggedTargets(ragged(inputs, lengths, rows, count, in_pallas), *laid_out)


def encode(embedding: Array, grus: Grus, texts: RaggedTexts, dtype: str) -> list[Array]:
    """The final states [N, H] of each group of texts."""

    def final_states(gru: Array, group: Ragged) -> Array:
        starts = jnp.zeros((len(group.spans.lengths), grus.hidden_kernel.shape[1]))
        states = _states(embedding, grus.take(gru), starts, group, dtype)
        return lookup(states, group.spans.rows_at(0, reverse=True, spare=len(states)))

    finals = _together(final_states, list(enumerate(texts.groups)))
    return [states if places is None else states[places] for states, places in zip(finals, texts.places, strict=True)]


def decode(
    embedding: Array,
    grus: Grus,
    readout: Readout,
    which: Sequence[int],
    starts: Array,
    targets: Sequence[RaggedTargets],
    known: Array,
    dtype: str,
) -> Array:
    """Each group's summed negative log-likelihood. Decoder `which[g]` writes group `g` from `starts[g]` [B, H]."""

    def total(gru: Array, starts: Array, group: RaggedTargets) -> Array:
        starts = lookup(starts, group.starts, group.inputs.spans.lengths > 0)
        states = _states(embedding, grus.take(gru), starts, group.inputs, dtype)
        return jnp.sum(group.weights * surprises(readout, gru, states, group.wanted, known, dtype))

    return jnp.stack(_together(total, list(zip(which, starts, targets, strict=True))))


def _together(function: Callable[..., Array], calls: Sequence[tuple]) -> list[Array]:
    """`function(*call)` for each. Neighbours of one shape go under `vmap`, and so share the steps of a loop."""
    results: list[Array] = []
    for _, alike in groupby(calls, key=partial(jax.tree.map, jnp.shape)):
        results += list(jax.vmap(function)(*jax.tree.map(lambda *leaves: jnp.stack(leaves), *alike)))
    return results


def _states(embedding: Array, gru: Grus, starts: Array, texts: Ragged, dtype: str) -> Array:
    """One GRU's state [R, H] after each word."""
    sweep: recurrence.Sweep = partial(recurrence.loop, dtype=dtype)
    if texts.in_pallas and starts.shape[1] <= _MOST_PALLAS_UNITS:
        from abstract_play.nn import pallas  # It takes a second to import.

        sweep = pallas.sweep
    embedded = lookup(embedding, texts.words, texts.spans.used(len(texts.words)))
    from_inputs = matmul(embedded, gru.input_kernel, dtype) + gru.input_bias
    return recurrence.states_after(sweep, dtype, from_inputs, gru.hidden_kernel, gru.hidden_bias, starts, texts.spans)
