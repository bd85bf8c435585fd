import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from abstract_play.hints.layers.modules import FrameEncoder, fresh_weights
from abstract_play.hints.layers.patches import CONVOLUTIONS, find_patches, stack_patches
from abstract_play.nn.capacity import Capacities
from abstract_play.nn.gru import cell, unroll


def scene(seed, steps=5):
    """Two rooms of noise, each with a moving sprite."""
    random = np.random.default_rng(seed)
    frames = np.repeat(random.integers(256, size=(1, 2, 84, 84), dtype=np.uint8), steps, axis=0)
    for frame in frames.reshape(-1, 84, 84):
        top, left = random.integers(84, size=2)
        frame[top : top + 6, left : left + 3] = 255
    return frames


def assert_same_with_gradients(first, second, *arguments):
    def measured(function):
        return jax.jit(jax.value_and_grad(lambda own: jnp.sin(function(*own)).sum()))(arguments)

    for own, other in zip(jax.tree.leaves(measured(first)), jax.tree.leaves(measured(second)), strict=True):
        assert np.abs(other).max() > 0
        np.testing.assert_allclose(own, other, atol=2e-4 * np.abs(other).max())


@pytest.mark.parametrize("packed", [True, False])
def test_both_kernels_equal_xlas_convolution(packed):
    frames = scene(0)
    patches = jax.tree.map(lambda array: array[0], stack_patches([find_patches(frames)], Capacities()))

    def plain(weights):
        images = frames.reshape(-1, 84, 84, 1) / np.float32(255)
        for depth, (outputs, size, stride) in enumerate(CONVOLUTIONS):
            own = weights[f"convolution_{depth}"]
            kernel, layout = own["kernel"].reshape(size, size, -1, outputs), ("NHWC", "HWIO", "NHWC")
            sums = lax.conv_general_dilated(images, kernel, (stride, stride), "VALID", dimension_numbers=layout)
            images = jax.nn.relu(sums + own["bias"])
        return jax.nn.relu(images.reshape(5, 2, -1) @ weights["relu"]["kernel"] + weights["relu"]["bias"])

    def ours(weights):
        return FrameEncoder().apply({"params": weights}, patches if packed else frames)

    with jax.default_matmul_precision("float32"):
        assert_same_with_gradients(
            ours, plain, jax.tree.map(lambda own: own + 1e-3, fresh_weights(FrameEncoder(), 0, frames))
        )


def test_a_window_is_kept_once_however_often_it_comes():
    first, second = scene(1, steps=2)
    once, often = (find_patches(np.stack(frames)) for frames in ([first, second], [first, second, second, first]))
    assert [layer.count for layer in once.layers] == [layer.count for layer in often.layers]
    assert 2 * 400 < once.layers[0].count < 2 * 400 + 4 * 9


def test_the_gru_resets_its_state_as_a_plain_loop_does():
    random = np.random.default_rng(0)
    keep = np.float32([[1, 1], [1, 0], [0, 1], [1, 1]])

    def plain(from_inputs, kernel, bias, state):
        states = []
        for from_input, kept in zip(from_inputs, keep, strict=True):
            state = state * kept[:, None]
            states.append(state := cell(from_input, state @ kernel + bias, state))
        return jnp.stack(states)

    arguments = [random.normal(size=shape).astype(np.float32) for shape in [(4, 2, 9), (3, 9), (9,), (2, 3)]]
    with jax.default_matmul_precision("float32"):
        assert_same_with_gradients(lambda *own: unroll(*own, keep), plain, *arguments)
