import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from abstract_play.hints.layers import modules
from abstract_play.hints.layers.modules import CONVOLUTIONS, FrameEncoder, fresh_weights
from abstract_play.nn import kernel_choice
from abstract_play.nn.cpu import VideoKernels, load_video_kernels, use_threads, window_kernels, windows
from abstract_play.nn.gru import Grus, cell


@pytest.fixture(params=["cpu", "plain"])
def kernels(request, monkeypatch):
    assert kernel_choice.video_kernels() == load_video_kernels()
    chosen = load_video_kernels() if request.param == "cpu" else VideoKernels()
    monkeypatch.setattr(modules, "video_kernels", lambda: chosen)
    return chosen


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


@pytest.mark.parametrize("most_frames", [256, 4])
def test_both_kernels_equal_xlas_convolution(kernels, most_frames, monkeypatch):
    monkeypatch.setattr(windows, "_MOST_FRAMES", most_frames)
    frames = scene(0)[[0, 1, 1, 2, 0]]

    def plain(weights):
        images = frames.reshape(-1, 84, 84, 1) / np.float32(255)
        for name, (outputs, size, stride) in list(CONVOLUTIONS.items())[:3]:
            own = weights[name]
            kernel, layout = own["kernel"].reshape(size, size, -1, outputs), ("NHWC", "HWIO", "NHWC")
            sums = lax.conv_general_dilated(images, kernel, (stride, stride), "VALID", dimension_numbers=layout)
            images = jax.nn.relu(sums + own["bias"])
        return jax.nn.relu(images.reshape(5, 2, -1) @ weights["relu"]["kernel"] + weights["relu"]["bias"])

    def ours(weights):
        return FrameEncoder().apply({"params": weights}, frames)

    with jax.default_matmul_precision("float32"):
        assert_same_with_gradients(
            ours, plain, jax.tree.map(lambda own: own + 1e-3, fresh_weights(FrameEncoder(), 0, frames))
        )


def test_a_window_is_kept_once_however_often_it_comes():
    kernel_choice.video_kernels()
    first, second = np.random.default_rng(0).integers(9, size=(2, 4, 4), dtype=np.uint32)
    changed, taps = first.copy(), windows._taps((4, 4), (2, 2), (1, 1))
    changed[0, 1] += 9  # It is in two windows.
    images = np.stack([first, second, changed, second, first, first])
    (found,) = jax.jit(lambda: windows._find(window_kernels.find_windows, images, 2, taps))()
    assert found.count == 9 + 9 + 2
    np.testing.assert_array_equal(found.values[found.grid], images.reshape(6, -1)[:, taps.reshape(9, 4)])


def test_gradients_do_not_depend_on_the_threads():
    frames = scene(1)
    weights = fresh_weights(FrameEncoder(), 0, frames)
    gradient, found = jax.jit(jax.grad(lambda own: FrameEncoder().apply({"params": own}, frames).sum())), []
    for threads in (1, 3):
        use_threads(threads)
        found.append(jax.device_get(gradient(weights)))
    use_threads()
    jax.tree.map(np.testing.assert_array_equal, *found)


def test_plain_kernels_stand_in_where_the_fast_ones_fail(monkeypatch, capsys):
    def fail():
        raise ArithmeticError("a new release")

    monkeypatch.setattr(kernel_choice, "check_video_kernels", fail)
    assert kernel_choice.video_kernels() == VideoKernels()
    assert "a new release" in capsys.readouterr().err


@pytest.mark.parametrize(("steps", "count"), [(4, 2), (11, 5)])
def test_the_gru_resets_its_state_as_a_plain_loop_does(kernels, steps, count):
    random = np.random.default_rng(0)
    keep = random.random((steps, count)) < 0.7

    def plain(inputs, gru, state):
        states = []
        for given, kept in zip(inputs, keep, strict=True):
            state = state * kept[:, None]
            from_input = given @ gru.input_kernel + gru.input_bias
            states.append(state := cell(from_input, state @ gru.hidden_kernel + gru.hidden_bias, state))
        return jnp.stack(states)

    shapes = (steps, count, 7), (7, 9), (9,), (3, 9), (9,), (count, 3)
    inputs, *gru, start = (random.normal(size=shape).astype(np.float32) for shape in shapes)
    with jax.default_matmul_precision("float32"):
        assert_same_with_gradients(lambda *own: kernels.read_sequences(*own, keep), plain, inputs, Grus(*gru), start)
