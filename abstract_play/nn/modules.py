"""Flax modules that encode and decode text in either layout, and their initial weights."""

import zlib
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstract_play.nn import padded, ragged
from abstract_play.nn.cpu import PackedTargets, PackedTexts, load_kernels
from abstract_play.nn.gru import Grus, Readout, cell
from abstract_play.nn.vocabulary import END, START_MARKERS

Texts = PackedTexts | ragged.RaggedTexts | tuple[Any, ...]  # Or for each group `Padded` or `encoders.Distinct` texts.
Targets = PackedTargets | tuple[Any, ...]  # Or for each group `RaggedTargets` or `PaddedTargets`.


class _GruStack(nn.Module):
    count: int
    size: int
    dtype: str = "float32"

    def grus(self, embedding: Array) -> Grus:
        gates = 3 * self.size
        shapes = [(embedding.shape[1], gates), (gates,), (self.size, gates), (gates,)]
        return Grus(
            *(self.weight(name, (self.count, *shape)) for name, shape in zip(Grus._fields, shapes, strict=True))
        )

    def weight(self, name: str, shape: tuple[int, ...]) -> Array:
        bound = self.size**-0.5
        return self.param(name, lambda key: jax.random.uniform(key, shape, minval=-bound, maxval=bound))


class TextEncoders(_GruStack):
    """`count` GRUs. Each reads its own group of texts and returns their final states [N, H]."""

    @nn.compact
    def __call__(self, embedding: Array, texts: Texts) -> list[Array]:
        """The final states [N, H] of each group of texts."""
        if isinstance(texts, PackedTexts):
            return load_kernels().encode(embedding, self.grus(embedding), texts)
        if isinstance(texts, ragged.RaggedTexts):
            return ragged.encode(embedding, self.grus(embedding), texts, self.dtype)
        return padded.encode(embedding, self.grus(embedding), texts, self.dtype)


class TextDecoders(_GruStack):
    """`count` GRU decoders with teacher forcing and a softmax over the first `known` words."""

    @nn.compact
    def __call__(
        self, embedding: Array, which: Sequence[int], starts: Array, targets: Targets, known: Array, each: bool = False
    ) -> Array:
        """Each group's summed negative log-likelihood. Decoder `which[g]` writes group `g` from `starts[g]` [N, H].

        With `each`, padded targets give one for each start, as [groups, N].
        """
        shape = (len(embedding), self.count)
        readout = Readout(self.weight("output_kernel", (*shape, self.size)), self.weight("output_bias", shape))
        weights = embedding, self.grus(embedding), readout
        if isinstance(targets, PackedTargets):
            return load_kernels().decode(*weights, starts, targets, known)
        if isinstance(targets[0], ragged.RaggedTargets):
            return ragged.decode(*weights, which, starts, targets, known, self.dtype)
        groups = zip(which, starts, targets, strict=True)
        losses = [padded.decode(*weights, *group, known, self.dtype) for group in groups]
        return jnp.stack([loss if each else loss.sum() for loss in losses])

    def write(self, embedding: Array, gru: int, marker: int, starts: Array, noise: Array, known: Any) -> Array:
        """Words [..., W] from `starts` [..., H]. Gumbel `noise` [W, ..., V] samples, and zeros take the likeliest."""
        params, words = self.variables["params"], jnp.arange(len(embedding))
        is_word = (words > max(START_MARKERS)) & (words < known)

        def step(carry: tuple[Array, Array], step_noise: Array) -> tuple[tuple[Array, Array], Array]:
            state, word = carry
            from_input = embedding[word] @ params["input_kernel"][gru] + params["input_bias"][gru]
            state = cell(from_input, state @ params["hidden_kernel"][gru] + params["hidden_bias"][gru], state)
            logits = state @ params["output_kernel"][:, gru].T + params["output_bias"][:, gru] + step_noise
            allowed = is_word | ((words == END) & (word != marker)[..., None])
            word = jnp.where(allowed, logits, -jnp.inf).argmax(-1)
            return (state, word), word

        return jnp.moveaxis(jax.lax.scan(step, (starts, jnp.full(starts.shape[:-1], marker)), noise)[1], 0, -1)


def initial_weights(shapes: dict[str, Any], seed: int, path: str = "") -> dict[str, Any]:
    """Fills a tree of shapes from PyTorch's default distributions.

    NumPy does this at once, where `Module.init` would compile for seconds. Each array has its own random stream, so a
    word's initial weights do not depend on how large the vocabulary's capacity was when it came.
    """
    weights = {}
    for name, shape in shapes.items():
        if isinstance(shape, dict):
            weights[name] = initial_weights(shape, seed, f"{path}{name}/")
            continue
        random = np.random.default_rng([seed, zlib.crc32(f"{path}{name}".encode())])
        if name == "embedding":
            weights[name] = random.standard_normal(shape.shape, np.float32)
        else:
            inputs = (shapes["kernel"] if "kernel" in shapes else shapes["hidden_kernel"]).shape[-2]
            weights[name] = (2 * random.random(shape.shape, np.float32) - 1) * np.float32(inputs**-0.5)
    return weights
