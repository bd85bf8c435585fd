"""A GRU's loop over texts that lie end to end, and its gradient. It takes as many steps as the longest text has words.

Only what one row needs of the row before it stays in the loop. All else is done for every row at once.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from abstract_play.nn.gru import cell, gated, lookup, matmul, unrolled_steps


class Spans(NamedTuple):
    """Where N texts lie among the rows. They leave no gaps, so the spare rows come last."""

    firsts: Any  # [N]
    lengths: Any  # [N]

    def rows_at(self, time: Array | int, reverse: bool, spare: int) -> Array:
        """The row of each text's word at `time`, counted from its start or its end, or `spare` if it has none."""
        return jnp.where(time < self.lengths, self.firsts + (self.lengths - 1 - time if reverse else time), spare)

    def used(self, rows: int) -> Array:
        """Which of the rows [R] hold a word."""
        return jnp.arange(rows) < self.lengths.sum()


# From a carry [H] and a row's vectors [H]: the vectors to multiply, and how their product gives the next carry and
# the row's output. In two halves, so that a kernel can multiply for several texts at once.
type Step = Callable[[Array, Sequence[Array]], tuple[Sequence[Array], Callable[[Sequence[Array]], tuple[Array, Array]]]]
# (step, rows: arrays [R, n H], kernel [I H, O H], bias [O H], starts [N, H], spans, reverse) -> outputs [R, H]
type Sweep = Callable[[Step, Sequence[Array], Array, Array, Array, Spans, bool], Array]


def loop(
    step: Step,
    rows: Sequence[Array],
    kernel: Array,
    bias: Array,
    starts: Array,
    spans: Spans,
    reverse: bool,
    dtype: str,
) -> Array:
    """A `Sweep` in plain JAX, which gives each text a lane. Spare rows are zero."""
    count, size, unrolled = len(rows[0]), starts.shape[1], unrolled_steps()

    def advance(turn: Array, held: tuple[Array, Array]) -> tuple[Array, Array]:
        carry, outputs = held
        for time in (turn * unrolled + offset for offset in range(unrolled)):
            row = spans.rows_at(time, reverse, spare=count)
            read = [part for array in rows for part in jnp.split(lookup(array, row), array.shape[1] // size, axis=1)]
            factors, finish = step(carry, read)
            product = matmul(jnp.concatenate(factors, axis=1), kernel, dtype) + bias
            carry, output = finish(jnp.split(product, len(bias) // size, axis=1))
            outputs = outputs.at[row].set(output, mode="drop", wrap_negative_indices=False)
        return carry, outputs

    turns = -(-_longest(spans.lengths) // unrolled)
    return lax.fori_loop(0, turns, advance, (starts, jnp.zeros((count, size))))[1]


@jax.custom_batching.custom_vmap
def _longest(lengths: Array) -> Array:
    """One number even under `vmap`. A loop that ended lane by lane would copy all its rows at each step."""
    return lengths.max()


_longest.def_vmap(lambda size, batched, lengths: (_longest(lengths), False))


def _forward_step(state: Array, from_input: Sequence[Array]) -> Any:
    return [state], lambda from_state: (gated(from_input, from_state, state),) * 2


def _backward_step(d_later: Array, row: Sequence[Array]) -> Any:
    d_given, kept, *slopes = row
    d_state = d_later + d_given
    return [d_state * slope for slope in slopes], lambda product: (d_state * kept + product[0], d_state)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def states_after(
    sweep: Sweep, dtype: str, from_inputs: Array, kernel: Array, bias: Array, starts: Array, spans: Spans
) -> Array:
    """The state [R, H] after each of the projected inputs [R, 3H], of texts that begin from `starts` [N, H]."""
    return sweep(_forward_step, [from_inputs], kernel, bias, starts, spans, False)


def _forward(sweep: Sweep, dtype: str, *arrays: Any) -> tuple[Array, tuple]:
    states = states_after(sweep, dtype, *arrays)
    return states, (states, *arrays)


def _backward(sweep: Sweep, dtype: str, saved: tuple, d_given: Array) -> tuple:
    states, from_inputs, kernel, bias, starts, spans = saved
    firsts = spans.rows_at(0, False, spare=len(states))
    before = jnp.roll(states, 1, axis=0).at[firsts].set(starts, mode="drop")
    from_state, undo_product = jax.vjp(lambda kernel, bias: matmul(before, kernel, dtype) + bias, kernel, bias)
    # The cell treats each unit alone, so one pull-back gives all its slopes, and the loop is linear.
    input_slopes, slopes, kept = jax.vjp(cell, from_inputs, from_state, before)[1](jnp.ones_like(states))
    rows = d_given, kept, slopes
    d_states = sweep(_backward_step, rows, kernel.T, jnp.zeros(len(kernel)), jnp.zeros_like(starts), spans, True)
    d_inputs, d_from_state = (
        (d_states[:, None] * each.reshape(len(each), 3, -1)).reshape(each.shape) for each in (input_slopes, slopes)
    )
    d_starts = lookup(d_states * kept, firsts) + matmul(lookup(d_from_state, firsts), kernel.T, dtype)
    return d_inputs, *undo_product(d_from_state), d_starts, None


states_after.defvjp(_forward, _backward)
