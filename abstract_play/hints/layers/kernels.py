"""The convolutions, written so that nearly all their time goes to large matrix products."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from abstract_play.hints.layers.patches import CHUNK, Windows
from abstract_play.nn.compiling import compiler_options, precision

_apart = lax.optimization_barrier  # XLA leaves a loop scalar if it fuses a gather into it.


def jit(function: Callable, **arguments: Any) -> Callable:
    """`jax.jit` in float32, with the options that are fastest on a CPU."""

    @wraps(function)
    def in_float32(*values: Any) -> Any:
        with precision():
            return function(*values)

    return jax.jit(in_float32, compiler_options=compiler_options(for_texts=False), **arguments)


def convolve(images: Array, kernel: Array, bias: Array, size: int, stride: int) -> Array:
    """A convolution and ReLU of images [B, height, width, C], with a kernel [size² C, outputs].

    As one product it stays fast under `vmap`, where a convolution would become a grouped one.
    """
    batch, height, width, channels = images.shape
    span, rows, columns = size // stride, height // stride, width // stride
    blocks = images.reshape(batch, rows, stride, columns, stride * channels).swapaxes(2, 3)
    blocks = _apart(blocks.reshape(batch, rows, columns, -1))
    shifts = [blocks[:, i : i + rows - span + 1, j : j + columns - span + 1] for i in range(span) for j in range(span)]
    kernel = kernel.reshape(span, stride, span, stride * channels, -1).swapaxes(1, 2).reshape(kernel.shape)
    return jax.nn.relu(product(_apart(jnp.concatenate(shifts, axis=-1)), kernel) + bias)


@jax.custom_vjp
def product(inputs: Array, kernel: Array) -> Array:
    """`inputs @ kernel`. XLA's own gradient sums over the leading axis of both factors, at half the speed on a CPU."""
    return inputs @ kernel


def _product_backward(saved: tuple[Array, Array], d_outputs: Array) -> tuple[Array, Array]:
    inputs, kernel = saved
    return d_outputs @ kernel.T, _outer_sum(inputs, d_outputs)


product.defvjp(lambda inputs, kernel: (inputs @ kernel, (inputs, kernel)), _product_backward)


def _outer_sum(left: Array, right: Array) -> Array:
    return _apart(left.reshape(-1, left.shape[-1]).T) @ _apart(right.reshape(-1, right.shape[-1]))


def take(table: Array, rows: Array) -> Array:
    """`table[rows]`, kept apart from the loop that reads it."""
    return _apart(table.at[rows].get(mode="promise_in_bounds"))


@jax.custom_vjp
def convolve_windows(table: Array | None, windows: Windows, kernel: Array, bias: Array) -> Array:
    """`convolve` on distinct windows, to [U, outputs]. They hold rows of `table`, or pixels if that is None.

    The loop visits only the chunks in use. JAX cannot differentiate such a loop, so the gradient is written out.
    """

    def convolve_chunk(chunk: Array, outputs: Array) -> Array:
        activations = jax.nn.relu(_inputs(table, _chunk(windows.values, chunk)) @ kernel + bias)
        return lax.dynamic_update_slice_in_dim(outputs, _apart(activations), chunk * CHUNK, 0)

    return lax.fori_loop(jnp.uint32(0), _chunks(windows), convolve_chunk, jnp.zeros((len(windows.values), len(bias))))


def _convolve_forward(table: Array | None, windows: Windows, kernel: Array, bias: Array) -> tuple[Array, tuple]:
    outputs = convolve_windows(table, windows, kernel, bias)
    return outputs, (table, windows, kernel, bias, outputs)


def _convolve_backward(saved: tuple, d_outputs: Array) -> tuple:
    table, windows, kernel, bias, outputs = saved
    transposed = _apart(kernel.T)

    def add_chunk(chunk: Array, gradients: tuple) -> tuple:
        d_table, d_kernel, d_bias = gradients
        values = _chunk(windows.values, chunk)
        d_sums = jnp.where(_chunk(outputs, chunk) > 0, _chunk(d_outputs, chunk), 0)
        if table is not None:
            d_inputs = (d_sums @ transposed).reshape(*values.shape, -1)
            d_table = d_table.at[values].add(_apart(d_inputs), mode="promise_in_bounds")
        return d_table, d_kernel + _outer_sum(d_sums, _inputs(table, values)), d_bias + d_sums.sum(0)

    zeros = jax.tree.map(jnp.zeros_like, (table, transposed, bias))
    d_table, d_kernel, d_bias = lax.fori_loop(jnp.uint32(0), _chunks(windows), add_chunk, zeros)
    return d_table, None, d_kernel.T, d_bias


convolve_windows.defvjp(_convolve_forward, _convolve_backward)


def _chunks(windows: Windows) -> Array:
    return (windows.count + CHUNK - 1) // CHUNK


def _chunk(array: Array, chunk: Array) -> Array:
    return lax.dynamic_slice_in_dim(array, chunk * CHUNK, CHUNK)


def _inputs(table: Array | None, values: Array) -> Array:
    return values / 255 if table is None else take(table, values).reshape(CHUNK, -1)
