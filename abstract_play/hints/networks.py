"""The policy P, the reward R and the hint module H."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from abstract_play.hints import kernels
from abstract_play.hints.console import ACTIONS, FRAME
from abstract_play.hints.patches import CONVOLUTIONS, Patches
from abstract_play.text.modules import TextDecoders, initial_weights
from abstract_play.text.padded import Padded, PaddedTargets
from abstract_play.text.store import START_MARKERS

Weights = dict[str, Any]
FEATURES, TEXT_SIZE, EMBEDDING_SIZE = 512, 128, 50
# Over PyTorch's default weights. He's scale keeps the signal alive through the ReLUs, and the first policy is uniform.
_GAINS = {"convolution": 6**0.5, "relu": 6**0.5, "value": 3**0.5, "logits": 0.01}


class Layer(nn.Module):
    """A dense layer, or the weights of a convolution."""

    size: int

    @nn.compact
    def weights(self, inputs: int) -> tuple[Array, Array]:
        kernel = self.param("kernel", nn.initializers.he_uniform(), (inputs, self.size))
        return kernel, self.param("bias", nn.initializers.zeros, (self.size,))

    def __call__(self, inputs: Array) -> Array:
        kernel, bias = self.weights(inputs.shape[-1])
        return kernels.product(inputs, kernel) + bias


class Mlp(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        for depth in range(2):
            inputs = nn.relu(Layer(TEXT_SIZE, name=f"relu_{depth}")(inputs))
        return Layer(self.outputs, name="output")(inputs)


class Eyes(nn.Module):
    """Three convolutions and a dense layer, from frames [..., 84, 84] or their patches to [..., 512]."""

    @nn.compact
    def __call__(self, frames: Array | Patches) -> Array:
        layers, channels = [], 1
        for depth, (outputs, size, _) in enumerate(CONVOLUTIONS):
            layers.append(Layer(outputs, name=f"convolution_{depth}").weights(size * size * channels))
            channels = outputs
        if isinstance(frames, Patches):
            table: Any = None
            for weights, windows in zip(layers, frames.layers, strict=True):
                table = kernels.convolve_windows(table, windows, *weights)
            flat = kernels.take(table, frames.outputs).reshape(*frames.outputs.shape[:-2], -1)
        else:
            images = frames.reshape(-1, *FRAME, 1) / 255
            for weights, (_, size, stride) in zip(layers, CONVOLUTIONS, strict=True):
                images = kernels.convolve(images, *weights, size, stride)
            flat = images.reshape(*frames.shape[:-2], -1)
        return nn.relu(Layer(FEATURES, name="relu")(flat))


class Gru(nn.Module):
    size: int

    @nn.compact
    def __call__(self, inputs: Array, start: Array, keep: Array) -> Array:
        """The states [T, N, H] after each of `inputs` [T, N, ...]; see `kernels.recur`."""
        from_inputs = Layer(3 * self.size, name="input")(inputs)
        return kernels.recur(from_inputs, *Layer(3 * self.size, name="hidden").weights(self.size), start, keep)


class Policy(nn.Module):
    """P. It never sees the hint."""

    memory_size: int

    @nn.compact
    def __call__(self, frames: Array | Patches, memory: Array, firsts: Array) -> tuple[Array, Array, Array]:
        """Logits [T, N, A], values [T, N] and the last memory [N, H]. `firsts` [T, N] marks where episodes begin."""
        states = Gru(self.memory_size, name="gru")(Eyes(name="eyes")(frames), memory, 1.0 - firsts)
        return Layer(ACTIONS, name="logits")(states), Layer(1, name="value")(states)[..., 0], states[-1]


class HintEncoder(nn.Module):
    """R's reading of hints [B, W]: the mean state [B, 128] of the second of two GRUs."""

    vocabulary_size: int

    @nn.compact
    def __call__(self, hints: Padded) -> Array:
        states = nn.Embed(self.vocabulary_size, EMBEDDING_SIZE, name="words")(hints.values.T)
        start, keep = jnp.zeros((len(hints.lengths), TEXT_SIZE)), jnp.ones(hints.values.T.shape)
        for depth in range(2):
            states = Gru(TEXT_SIZE, name=f"gru_{depth}")(states, start, keep)
        return (states * hints.mask.T[..., None]).sum(0) / hints.lengths[:, None]


class Judge(nn.Module):
    """R's logits [..., 2] for unrelated and related, from action frequencies [..., A] and encoded hints [..., 128]."""

    @nn.compact
    def __call__(self, frequencies: Array, hints: Array) -> Array:
        actions = Mlp(TEXT_SIZE, name="actions")(frequencies)
        return Mlp(2, name="classifier")(jnp.concatenate([actions, hints], axis=-1))


class Writer(nn.Module):
    """H. With `looks` off, it is the same decoder without the frame."""

    vocabulary_size: int
    looks: bool = True

    def setup(self) -> None:
        self.eyes, self.bridge = Eyes(), Layer(TEXT_SIZE)
        self.words, self.decoder = nn.Embed(self.vocabulary_size, EMBEDDING_SIZE), TextDecoders(1, TEXT_SIZE)

    def __call__(self, frames: Array, texts: Padded, kept: Array | None = None) -> Array:
        """The summed surprise of `texts` [B, W] and their ends. Training passes dropout's mask, `kept` [B, 512]."""
        targets = PaddedTargets(Padded(texts.values[:, None], texts.lengths[:, None]), jnp.array(START_MARKERS[:1]))
        starts = self.start(frames, kept)[None]
        return self.decoder(self.words.embedding, [0], starts, (targets,), jnp.array(self.vocabulary_size))[0]

    def start(self, frames: Array, kept: Array | None = None) -> Array:
        features = self.eyes(frames) if self.looks else jnp.zeros((len(frames), FEATURES))
        if kept is not None:
            mean, scale = _moments(features)
            features = (features - mean) * scale * kept
        return self.bridge(features)

    def settled_bridge(self, frames: Array) -> Weights:
        """Frames differ in few pixels, so training standardises their features over each batch. Without that, the
        decoder learns to ignore them. These weights do the same by the moments of `frames`, for use after training.
        """
        (mean, scale), (kernel, bias) = _moments(self.eyes(frames)), self.bridge.weights(FEATURES)
        return {"kernel": scale[:, None] * kernel, "bias": bias - (mean * scale) @ kernel}

    def write(self, frames: Array, noise: Array) -> Array:
        """Words [K, B, W] for frames [B, 84, 84]. Gumbel `noise` [W, K, B, V] samples, and zeros take the likeliest."""
        starts = jnp.broadcast_to(self.start(frames), (*noise.shape[1:3], TEXT_SIZE))
        return self.decoder.write(self.words.embedding, 0, START_MARKERS[0], starts, noise, self.vocabulary_size)


def _moments(features: Array) -> tuple[Array, Array]:
    return features.mean(0), lax.rsqrt(features.var(0) + 1e-4)


def fresh_weights(module: nn.Module, seed: int, *example: Any) -> Weights:
    """For a module that is called with arguments like `example`."""

    def scaled(path: tuple, weights: np.ndarray) -> np.ndarray:
        gain = _GAINS.get(path[-2].key.partition("_")[0])
        return weights if gain is None else weights * np.float32(gain if path[-1].key == "kernel" else 0)

    shapes = jax.eval_shape(module.init, jax.ShapeDtypeStruct((2,), np.uint32), *example)["params"]
    return jax.tree.map_with_path(scaled, initial_weights(shapes, seed))
