"""The GRU's cell and loop, and the weights that both layouts share."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax


class Grus(NamedTuple):
    """A stack of GRUs. The last axis holds the reset, update and candidate gates, as in PyTorch."""

    input_kernel: Array  # [G, E, 3H]
    input_bias: Array  # [G, 3H]
    hidden_kernel: Array  # [G, H, 3H]
    hidden_bias: Array  # [G, 3H]


class Readout(NamedTuple):
    """Maps each decoder's states to logits. Words come first, so that the vocabulary grows by appending rows."""

    kernel: Array  # [V, G, H]
    bias: Array  # [V, G]


def matmul(left: Array, right: Array, dtype: str) -> Array:
    """Multiplies in `dtype` and accumulates in float32."""
    return jnp.matmul(left.astype(dtype), right.astype(dtype), preferred_element_type=jnp.float32)


def cell(from_input: Array, from_state: Array, state: Array) -> Array:
    """The next state [..., H], from the two projections [..., 3H]."""
    input_reset, input_update, input_candidate = jnp.split(from_input, 3, axis=-1)
    state_reset, state_update, state_candidate = jnp.split(from_state, 3, axis=-1)
    reset, update = jax.nn.sigmoid(input_reset + state_reset), jax.nn.sigmoid(input_update + state_update)
    candidate = jnp.tanh(input_candidate + reset * state_candidate)
    return candidate + update * (state - candidate)


def unroll(
    from_inputs: Array, kernel: Array, bias: Array, start: Array, keep: Array | None = None, dtype: str = "float32"
) -> Array:
    """The states [T, N, H] after projected inputs [T, N, 3H]. Where `keep` [T, N] is 0, the state is reset first."""

    def step(state: Array, now: tuple[Array, Array | None]) -> tuple[Array, Array]:
        state = state if now[1] is None else state * now[1][:, None]
        state = cell(now[0], matmul(state, kernel, dtype) + bias, state)
        return state, state

    # Unrolling saves an accelerator's loop overhead. On a CPU it would only lengthen the compilation.
    return lax.scan(step, start, (from_inputs, keep), unroll=1 if jax.default_backend() == "cpu" else 8)[1]
