"""Flax modules that encode and decode text in either layout, and their initial weights."""

import zlib
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstract_play.text import padded
from abstract_play.text.gru import Grus, Readout, cell
from abstract_play.text.store import END, START_MARKERS
from abstract_play.text.tape import PackedTargets, PackedTexts

Texts = PackedTexts | tuple[padded.Padded, ...]
Targets = PackedTargets | tuple[padded.PaddedTargets, ...]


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
        if isinstance(texts, PackedTexts):
            from abstract_play.text import packed  # Not at the top: padding must work where it cannot be built.

            return packed.encode(embedding, self.grus(embedding), texts)
        return padded.encode(embedding, self.grus(embedding), texts, self.dtype)


class TextDecoders(_GruStack):
    """`count` GRU decoders with teacher forcing and a softmax over the first `known` words."""

    @nn.compact
    def __call__(self, embedding: Array, which: Sequence[int], starts: Array, targets: Targets, known: Array) -> Array:
        """Each group's summed negative log-likelihood. Decoder `which[g]` writes group `g` from `starts[g]` [N, H]."""
        shape = (len(embedding), self.count)
        readout = Readout(self.weight("output_kernel", (*shape, self.size)), self.weight("output_bias", shape))
        weights = embedding, self.grus(embedding), readout
        if isinstance(targets, PackedTargets):
            from abstract_play.text import packed

            return packed.decode(*weights, starts, targets, known)
        groups = zip(which, starts, targets, strict=True)
        return jnp.stack([padded.decode(*weights, *group, known, self.dtype).sum() for group in groups])

    def write(self, embedding: Array, gru: int, marker: int, starts: Array, noise: Array, known: Any) -> Array:
        """Words [..., W] from `starts` [..., H]. Gumbel `noise` [W, ..., V] samples, and zeros take the likeliest."""
        own, words = self.variables["params"], jnp.arange(len(embedding))
        is_word = (words > max(START_MARKERS)) & (words < known)

        def step(carry: tuple[Array, Array], own_noise: Array) -> tuple[tuple[Array, Array], Array]:
            state, word = carry
            from_input = embedding[word] @ own["input_kernel"][gru] + own["input_bias"][gru]
            state = cell(from_input, state @ own["hidden_kernel"][gru] + own["hidden_bias"][gru], state)
            logits = state @ own["output_kernel"][:, gru].T + own["output_bias"][:, gru] + own_noise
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
