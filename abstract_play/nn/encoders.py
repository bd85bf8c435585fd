"""Encoders other than the GRU: any Flax module over words, a small transformer, and heads on frozen vectors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstract_play.nn.gru import lookup
from abstract_play.nn.vocabulary import UNKNOWN
from abstract_play.support.errors import UserError


class Distinct(NamedTuple):
    """One group of N texts, as U distinct ones."""

    texts: Any  # `Padded` words [U, W], or frozen vectors [U, D].
    places: Any = None  # [N] Indices into them. None takes each once.

    def spread(self, vectors: Array) -> Array:
        """From the distinct texts' vectors [U, H] to every text's [N, H]."""
        return vectors if self.places is None else vectors[self.places]


class ModuleEncoders(nn.Module):
    """A `module(size=H)` for each group of texts: from words [N, W, E] and a mask [N, W] to vectors [N, H]."""

    module: Callable[..., nn.Module]
    size: int

    @nn.compact
    def __call__(self, embedding: Array, groups: tuple[Distinct, ...]) -> list[Array]:
        """The vectors [N, H] of each group."""
        encoded = []
        for group in groups:
            # An empty text reads as the unknown word, so that a mean over the words is never 0 / 0.
            mask = group.texts.mask | (jnp.arange(group.texts.values.shape[1]) == 0)
            words = jnp.where(mask[..., None], lookup(embedding, group.texts.values, mask), embedding[UNKNOWN])
            vectors = self.module(size=self.size)(words, mask)
            if (shape := getattr(vectors, "shape", None)) != (len(mask), self.size):
                raise UserError(f"The encoder must return [N, size], here {(len(mask), self.size)}, not {shape}.")
            encoded.append(group.spread(vectors))
        return encoded


class FrozenEncoders(nn.Module):
    """A trained layer for each group of texts, from their frozen vectors [N, D] to [N, H]."""

    size: int

    @nn.compact
    def __call__(self, groups: tuple[Distinct, ...]) -> list[Array]:
        """The vectors [N, H] of each group, between -1 and 1 as a GRU's are."""
        return [group.spread(jnp.tanh(nn.Dense(self.size)(group.texts))) for group in groups]


class Transformer(nn.Module):
    """Layers of self-attention with the norm first and sinusoidal positions, and then the mean over the words."""

    size: int
    width: int = 64
    layers: int = 2
    heads: int = 4

    @nn.compact
    def __call__(self, words: Array, mask: Array) -> Array:
        """Vectors [N, size], from embedded words [N, W, E] and the mask [N, W] of those that are not padding."""
        angles = np.arange(mask.shape[1])[:, None] * 1e4 ** -np.linspace(0, 1, self.width // 2, endpoint=False)
        hidden = nn.Dense(self.width)(words) + np.concatenate(
            [np.sin(angles), np.cos(angles)], axis=1, dtype=np.float32
        )
        for _ in range(self.layers):
            hidden += nn.MultiHeadAttention(self.heads)(nn.LayerNorm()(hidden), mask=mask[:, None, None])
            hidden += nn.Dense(self.width)(nn.relu(nn.Dense(2 * self.width)(nn.LayerNorm()(hidden))))
        return nn.Dense(self.size)(nn.LayerNorm()(hidden).mean(axis=1, where=mask[..., None]))
