"""The GRU's cell, its plain scan and the decoders' softmax, with the weights that every layout shares."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

_MOST_LOGITS = 2**24  # At once, for each seed.


class Grus(NamedTuple):
    """A stack of GRUs. The last axis holds the reset, update and candidate gates, as in PyTorch."""

    input_kernel: Array  # [G, E, 3H]
    input_bias: Array  # [G, 3H]
    hidden_kernel: Array  # [G, H, 3H]
    hidden_bias: Array  # [G, 3H]

    def take(self, gru: int | Array) -> "Grus":
        """One GRU's weights, without the first axis."""
        return Grus(*(stack[gru] for stack in self))


class Readout(NamedTuple):
    """Maps each decoder's states to logits. Words come first, so that the vocabulary grows by appending rows."""

    kernel: Array  # [V, G, H]
    bias: Array  # [V, G]


def matmul(left: Array, right: Array, dtype: str) -> Array:
    """Accumulates in float32. With the `dtype` bfloat16, it rounds the factors to that."""
    if dtype != "bfloat16":
        return left @ right
    return jnp.matmul(left.astype(dtype), right.astype(dtype), precision="default", preferred_element_type=jnp.float32)


def lookup(table: Array, rows: Array, is_used: Array | bool = True) -> Array:
    """`table[rows]`, but zero where a row is not used or is past the end. The gradient writes nothing for those.

    If padding named a row, a GPU would add its zeros to that row one after another.
    """
    return table.at[jnp.where(is_used, rows, len(table))].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def cell(from_input: Array, from_state: Array, state: Array) -> Array:
    """The next state [..., H], from the two projections [..., 3H]."""
    return gated(jnp.split(from_input, 3, axis=-1), jnp.split(from_state, 3, axis=-1), state)


def gated(from_input: Sequence[Array], from_state: Sequence[Array], state: Array) -> Array:
    """`cell`, with each projection as its reset, update and candidate parts [..., H]."""
    reset, update = (jax.nn.sigmoid(from_input[gate] + from_state[gate]) for gate in range(2))
    candidate = jnp.tanh(from_input[2] + reset * from_state[2])
    return candidate + update * (state - candidate)


def unroll(
    from_inputs: Array, kernel: Array, bias: Array, start: Array, keep: Array | None = None, dtype: str = "float32"
) -> Array:
    """The states [T, N, H] after projected inputs [T, N, 3H]. Where `keep` [T, N] is 0, the state is reset first."""

    def step(state: Array, now: tuple[Array, Array | None]) -> tuple[Array, Array]:
        state = state if now[1] is None else state * now[1][:, None]
        state = cell(now[0], matmul(state, kernel, dtype) + bias, state)
        return state, state

    return lax.scan(step, start, (from_inputs, keep), unroll=unrolled_steps())[1]


def read_sequences(inputs: Array, gru: Grus, start: Array, keep: Array) -> Array:
    """`unroll` for one GRU's weights and inputs [T, N, E] that are not yet projected."""
    return unroll(inputs @ gru.input_kernel + gru.input_bias, gru.hidden_kernel, gru.hidden_bias, start, keep)


def unrolled_steps() -> int:
    """Unrolling saves an accelerator's loop overhead. On a CPU it would only lengthen the compilation."""
    return 1 if jax.default_backend() == "cpu" else 8


def surprises(readout: Readout, gru: int | Array, states: Array, wanted: Array, known: Array, dtype: str) -> Array:
    """-log p(`wanted` [R]) from decoder `gru`'s `states` [R, H], under a softmax over the first `known` words."""
    words, kernel, bias = jnp.arange(len(readout.bias)), readout.kernel[:, gru].T, readout.bias[:, gru]

    def surprise(state: Array, word: Array) -> Array:
        logits = jnp.where(words < known, matmul(state, kernel, dtype) + bias, -jnp.inf)
        return jax.nn.logsumexp(logits) - jnp.where(words == word, logits, 0).sum()

    if len(states) * len(words) <= _MOST_LOGITS:
        return jax.vmap(surprise)(states, wanted)
    in_turn = jax.checkpoint(lambda row: surprise(*row))
    return lax.map(in_turn, (states, wanted), batch_size=max(1, _MOST_LOGITS // len(words)))
