"""The loop over ragged texts, in plain JAX and as a Pallas kernel, against the plain scan and JAX's gradient of it."""

from contextlib import nullcontext
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.pallas import mosaic_gpu

from abstract_play.nn import pallas, recurrence
from abstract_play.nn.gru import unroll

SIZE, ROWS = 3, 16
LENGTHS = np.array([[2, 0, 3, 1, 2], [1, 4, 0, 0, 1]], np.int32)  # For two seeds. Five texts are more than one block.
SPANS = recurrence.Spans(LENGTHS.cumsum(1, np.int32) - LENGTHS, LENGTHS)
SWEEPS = {"loop": partial(recurrence.loop, dtype="float32"), "pallas": pallas.sweep}


def arrays(size=SIZE):
    shapes = (ROWS, 3 * size), (size, 3 * size), (3 * size,), (5, size)
    return [np.random.default_rng(n).normal(size=(2, *shape)).astype(np.float32) for n, shape in enumerate(shapes)]


def with_gradients(states_after):
    def loss(*given):
        return jnp.sum(jnp.sin(states_after(*given) * jnp.arange(1, ROWS + 1)[:, None]))

    return jax.value_and_grad(loss, argnums=(0, 1, 2, 3))


def scanned(from_inputs, kernel, bias, starts, lengths):
    texts = np.split(np.arange(lengths.sum()), lengths.cumsum()[:-1])
    states = [
        unroll(from_inputs[rows, None], kernel, bias, start[None])[:, 0]
        for rows, start in zip(texts, starts, strict=True)
    ]
    return jnp.pad(jnp.concatenate(states), [(0, ROWS - lengths.sum()), (0, 0)])


@pytest.mark.parametrize("name", SWEEPS)
def test_states_and_gradients_are_those_of_the_scan(name):
    interpreted = mosaic_gpu.force_gpu_interpret_mode(mosaic_gpu.InterpretGPUParams())
    with interpreted if name == "pallas" else nullcontext():
        ragged = with_gradients(partial(recurrence.states_after, SWEEPS[name], "float32"))
        found = jax.jit(jax.vmap(ragged))(*arrays(), SPANS)
    for seed, lengths in enumerate(LENGTHS):
        expected = jax.jit(with_gradients(partial(scanned, lengths=lengths)))(*(array[seed] for array in arrays()))
        chex.assert_trees_all_close(jax.tree.map(lambda leaf, seed=seed: leaf[seed], found), expected, atol=2e-4)


def test_seeds_share_the_loops_end_so_that_no_step_copies_the_rows():
    states_after = jax.vmap(partial(recurrence.states_after, SWEEPS["loop"], "float32"))
    program = jax.jit(states_after).lower(*arrays(), SPANS).as_text()
    assert "stablehlo.while" in program
    assert not [line for line in program.splitlines() if "select" in line and f"2x{ROWS}x{SIZE}xf32" in line]


@pytest.mark.parametrize("size", [128, 200])
def test_the_pallas_kernel_lowers_for_cuda_to_one_launch_each_way(size):
    ragged = jax.jit(jax.vmap(with_gradients(partial(recurrence.states_after, pallas.sweep, "float32"))))
    unchecked = [jax.export.DisabledSafetyCheck.custom_call("mosaic_gpu_v2")]
    program = jax.export.export(ragged, platforms=["cuda"], disabled_checks=unchecked)(*arrays(size), SPANS)
    assert program.mlir_module().count("custom_call @mosaic_gpu") == 2
    assert "stablehlo.while" not in program.mlir_module()
