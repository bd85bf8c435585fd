"""A GRU's whole loop as one Pallas kernel, for NVIDIA GPUs from Hopper on. It multiplies in float32.

A block of 128 threads takes a few texts from their first word to their last. Each thread holds one unit of each state
in a register, and the threads share the states through the chip's own memory.
"""

from collections.abc import Sequence
from functools import partial
from operator import setitem
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas
from jax.experimental.pallas import mosaic_gpu

from abstract_play.nn.recurrence import Spans, Step

_THREADS = 128
_TEXTS = 4  # They share each load of the weights. More would leave most of the chip idle for one seed.
_UNROLLED = 8


def sweep(
    step: Step, rows: Sequence[Array], kernel: Array, bias: Array, starts: Array, spans: Spans, reverse: bool
) -> Array:
    """A `recurrence.Sweep`. Spare rows are zero."""
    count, units, spare = len(rows[0]), starts.shape[1], -len(starts) % _TEXTS
    size = units + -units % _THREADS

    def in_vectors(array: Array) -> Array:  # [..., C H] to [..., C, size]. A unit without weights affects no other.
        parted = array.reshape(*array.shape[:-1], -1, units)
        return jnp.pad(parted, [(0, 0)] * array.ndim + [(0, size - units)])

    order = jnp.argsort(-spans.lengths)  # A block lasts as long as its longest text.
    texts = [
        jnp.pad(array[order], [(0, spare)] + [(0, 0)] * (array.ndim - 1))
        for array in (in_vectors(starts)[:, 0], *spans)
    ]
    weights = in_vectors(kernel).reshape(len(kernel) // units, units, -1, size)

    def block(*references: Any) -> None:
        *rows, weights, bias, starts, firsts, lengths, out, shared = references
        own = [lax.axis_index("block") * _TEXTS + lane for lane in range(_TEXTS)]
        lanes = [Spans(firsts[text], lengths[text]) for text in own]

        def advance(time: Array, carries: list[Array]) -> list[Array]:
            places = [span.rows_at(time, reverse, spare=0) for span in lanes]
            finishes = []
            for lane, (carry, row) in enumerate(zip(carries, places, strict=True)):
                factors, finish = step(carry, [array[row, n] for array in rows for n in range(array.shape[1])])
                finishes.append(finish)
                for index, factor in enumerate(factors):
                    shared[lane, index] = factor
            carries = []
            products = _products(shared, weights, bias)
            for finish, product, row, span in zip(finishes, products, places, lanes, strict=True):
                carry, output = finish(product)
                pallas.when(time < span.lengths)(partial(setitem, out, row, output))
                carries.append(carry)
            return carries

        lax.fori_loop(0, lanes[0].lengths, advance, [starts[text] for text in own])

    outputs = mosaic_gpu.kernel(
        block,
        out_type=jax.ShapeDtypeStruct((count, size), jnp.float32),
        scratch_types=[mosaic_gpu.SMEM((_TEXTS, len(weights), size), jnp.float32)],
        grid=((len(starts) + spare) // _TEXTS,),
        grid_names=("block",),
    )(*map(in_vectors, rows), weights, in_vectors(bias), *texts)
    return jnp.where(spans.used(count)[:, None], outputs[:, :units], 0)


def _products(factors: Any, weights: Any, bias: Any) -> list[list[Array]]:
    """For each text, O vectors: its `factors` [texts, I, size] by `weights` [I, H, O, size], plus `bias` [O, size]."""
    inputs, units, outputs, _ = weights.shape

    def add_unit(unit: Array, sums: list[list[Array]]) -> list[list[Array]]:
        for index in range(inputs):
            vectors = [weights[index, unit, output] for output in range(outputs)]
            scales = [factors[lane, index, unit] for lane in range(_TEXTS)]
            sums = [
                [total + scale * vector for total, vector in zip(totals, vectors, strict=True)]
                for totals, scale in zip(sums, scales, strict=True)
            ]
        return sums

    first = [[bias[output] for output in range(outputs)]] * _TEXTS
    return lax.fori_loop(0, units, add_unit, first, unroll=_UNROLLED if units % _UNROLLED == 0 else 1)
