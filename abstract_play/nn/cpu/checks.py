"""Loads the kernels, and checks them. They lean on the insides of XLA and Numba, which can change."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstract_play.nn import padded
from abstract_play.nn.capacity import Capacities
from abstract_play.nn.compiling import require_close
from abstract_play.nn.convolutions import Convolution, convolve_frames
from abstract_play.nn.cpu import xla_abi
from abstract_play.nn.cpu.packing import PackedTexts, pack_targets, pack_texts
from abstract_play.nn.gru import Grus, Readout, read_sequences
from abstract_play.nn.vocabulary import START_MARKERS, Lists, TargetGroup
from abstract_play.support.downloads import user_cache
from abstract_play.support.workers import usable_cores

_USUAL_THREADS = 8  # A batch of the usual size has too few strips for more.
_UNOPTIMISED: Any = {"xla_backend_optimization_level": 0}  # The example runs just once.


def load_kernels() -> Any:
    """The module with `encode` and `decode` for packed texts. It loads late: padding must work where it cannot."""
    from abstract_play.nn.cpu import packed

    return packed


class VideoKernels(NamedTuple):
    """What a network needs to read sequences of frames. The defaults run on any device."""

    convolve_frames: Callable = convolve_frames
    read_sequences: Callable = read_sequences


def load_video_kernels() -> VideoKernels:
    """Those for a CPU. They load late too."""
    from abstract_play.nn.cpu import sequences, windows

    return VideoKernels(windows.convolve_frames, sequences.read_sequences)


def use_threads(count: int | None = None) -> None:
    """Sets how many threads the kernels use in this process. Their results are the same with any number."""
    from abstract_play.nn.cpu import team

    team.use_threads(count or min(usable_cores(), _USUAL_THREADS))


def check_packed_kernel() -> None:
    """Builds the kernel and starts its threads. Raises an error if it cannot be built or trusted here."""
    xla_abi.check()
    use_threads()
    example = _Example()
    _compare("packed", example.packed_loss, example.padded_loss, example.weights())


def check_video_kernels() -> None:
    """The same for `load_video_kernels`."""
    xla_abi.check()
    use_threads()
    random = np.random.default_rng(0)
    frames = random.integers(256, size=(2, 16, 16), dtype=np.uint8)[np.array([[0, 0], [1, 0]])]
    frames[1, 1, 5, 6] ^= 128
    shapes = (64, 32), (32,), (128, 64), (64,), (256, 9), (9,), (3, 9), (9,), (2, 3)

    def loss(kernels: VideoKernels, *weights: Any) -> Array:
        layers = [Convolution(weights[0], weights[1], 8, 4), Convolution(weights[2], weights[3], 2, 1)]
        features, keep = kernels.convolve_frames(frames, layers), np.tri(2, dtype=bool)
        return jnp.square(kernels.read_sequences(features, Grus(*weights[4:8]), weights[8], keep)).sum()

    weights = [random.standard_normal(shape, np.float32) / 8 for shape in shapes]
    _compare("video", partial(loss, load_video_kernels()), partial(loss, VideoKernels()), weights)


class _Example:
    """A loss in both layouts that uses every kernel: it encodes each of a few texts, and writes it again."""

    # None is a multiple of a vector or a tile, and each is more than one.
    EMBEDDING, HIDDEN, KNOWN, TEXTS, LONGEST = 35, 41, 75, 11, 14

    def __init__(self) -> None:
        self.texts, random = Lists(), np.random.default_rng(0)
        lengths = 0, *random.integers(1, self.LONGEST, self.TEXTS - 1)
        self._ids = np.array([self.texts.add(random.integers(6, self.KNOWN, length)) for length in lengths])

    def weights(self, scale: float = 0.3) -> tuple[Any, Grus, Readout]:
        random, gates = np.random.default_rng(1), 3 * self.HIDDEN

        def draw(*shape: int) -> Any:
            return scale * random.standard_normal(shape, np.float32)

        grus = Grus(draw(1, self.EMBEDDING, gates), draw(1, gates), draw(1, self.HIDDEN, gates) / 8, draw(1, gates))
        return draw(128, self.EMBEDDING), grus, Readout(draw(128, 1, self.HIDDEN), draw(128, 1))

    def packed_loss(self, embedding: Array, grus: Grus, readout: Readout) -> Array:
        layout, last_rows = pack_texts(self.texts, [self._ids], Capacities())
        (states,) = load_kernels().encode(embedding, grus, PackedTexts(layout, tuple(last_rows)))
        markers = np.full(self.TEXTS, START_MARKERS[0])
        group = TargetGroup(0, self._ids, np.arange(self.TEXTS), markers, np.ones(self.TEXTS))
        targets = pack_targets(self.texts, [group], self.TEXTS, Capacities())
        return load_kernels().decode(embedding, grus, readout, states[None], targets, jnp.asarray(self.KNOWN))[0]

    def padded_loss(self, embedding: Array, grus: Grus, readout: Readout) -> Array:
        texts = padded.pad(self.texts, self._ids, self.LONGEST)
        (states,) = padded.encode(embedding, grus, [texts], "float32")
        targets = padded.PaddedTargets(jax.tree.map(lambda leaf: leaf[:, None], texts), jnp.array(START_MARKERS[:1]))
        return padded.decode(embedding, grus, readout, 0, states, targets, jnp.asarray(self.KNOWN), "float32").sum()


def _compare(name: str, fast: Callable, plain: Callable, weights: Sequence[Any]) -> None:
    """Builds a kernel, and checks its loss and gradients. That takes a second, so a pass is kept in the cache."""
    from abstract_play.nn.cpu.foreign import build_digest

    def with_gradients(loss: Callable) -> Any:
        return jax.jit(jax.value_and_grad(loss, argnums=range(len(weights)))).trace(*weights)

    built, passed = with_gradients(fast), user_cache() / "checked" / f"{name}-{build_digest()}"
    with suppress(OSError):
        if passed.exists():
            return
    pair = built, with_gradients(plain)
    require_close(*(traced.lower().compile(_UNOPTIMISED)(*weights) for traced in pair))
    with suppress(OSError):
        passed.parent.mkdir(parents=True, exist_ok=True)
        passed.touch()
