"""The hint generator H, its training to describe what a player might do from a frame, and its sampling."""

import hashlib
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from abstract_play.hints import clips as clip_files
from abstract_play.hints import data
from abstract_play.hints.clips import Clips
from abstract_play.hints.generator import matching
from abstract_play.hints.generator import pairs as pair_sources
from abstract_play.hints.generator.pairs import Pairs
from abstract_play.hints.layers.compiling import jit
from abstract_play.hints.layers.fitting import Model, Recipe, cached, fit, rows_of, vocabulary_of, word_ids
from abstract_play.hints.layers.modules import (
    EMBEDDING_SIZE,
    FEATURES,
    TEXT_SIZE,
    FrameEncoder,
    Layer,
    Weights,
    fresh_weights,
)
from abstract_play.nn.modules import TextDecoders
from abstract_play.nn.padded import Padded, PaddedTargets
from abstract_play.nn.vocabulary import END, START_MARKERS

RECIPE = Recipe(steps=800, batch_size=32, learning_rate=3e-3, weight_decay=0.1)
TEMPERATURE = 0.7
_DROPOUT = 0.3
_MOST_WORDS = 20


class HintGenerator(nn.Module):
    """A frame encoder and a GRU decoder. With `looks` off, it is the same decoder without the frame."""

    vocabulary_size: int
    looks: bool = True

    def setup(self) -> None:
        """Names the parts. The frame encoder's name seeds its weights, and is in cached models."""
        self.eyes, self.bridge = FrameEncoder(), Layer(TEXT_SIZE)
        self.words, self.decoder = nn.Embed(self.vocabulary_size, EMBEDDING_SIZE), TextDecoders(1, TEXT_SIZE)

    def __call__(self, frames: Array, texts: Padded, kept: Array | None = None) -> Array:
        """The summed surprise of `texts` [B, W] and their ends. Training passes dropout's mask, `kept` [B, 512]."""
        targets = PaddedTargets(Padded(texts.values[:, None], texts.lengths[:, None]), jnp.array(START_MARKERS[:1]))
        starts = self.start(frames, kept)[None]
        return self.decoder(self.words.embedding, [0], starts, (targets,), jnp.array(self.vocabulary_size))[0]

    def start(self, frames: Array, kept: Array | None = None) -> Array:
        """The decoder's first state [B, 128] for frames [B, 84, 84]."""
        features = self.eyes(frames[None])[0] if self.looks else jnp.zeros((len(frames), FEATURES))
        if kept is not None:
            mean, scale = _moments(features)
            features = (features - mean) * scale * kept
        return self.bridge(features)

    def settled_bridge(self, frames: Array) -> Weights:
        """Frames differ in few pixels, so training standardises their features over each batch. Without that, the
        decoder learns to ignore them. These weights do the same by the moments of `frames`, for use after training.
        """
        (mean, scale), (kernel, bias) = _moments(self.eyes(frames[None])[0]), self.bridge.weights(FEATURES)
        return {"kernel": scale[:, None] * kernel, "bias": bias - (mean * scale) @ kernel}

    def write(self, frames: Array, noise: Array) -> Array:
        """Words [K, B, W] for frames [B, 84, 84]. Gumbel `noise` [W, K, B, V] samples, and zeros take the likeliest."""
        starts = jnp.broadcast_to(self.start(frames), (*noise.shape[1:3], TEXT_SIZE))
        return self.decoder.write(self.words.embedding, 0, START_MARKERS[0], starts, noise, self.vocabulary_size)


def _moments(features: Array) -> tuple[Array, Array]:
    return features.mean(0), lax.rsqrt(features.var(0) + 1e-4)


def generator_model(frames: Path | None = None, visible: bool = True, seed: int = 0) -> Model:
    """H, from the user's cache or trained now: on the authors' frames if the user has them, else on matched ones."""

    def train() -> Model:
        clips, source = clip_files.read_clips(), pair_sources.find_frames(frames)
        if source:
            pairs = pair_sources.original_pairs(clips, source)
        else:
            pairs = matching.matched_pairs(clips, data.stored_states()[0], visible)
        model = train_generator(clips, pairs, visible, seed)
        return model._replace(summary={"source": "original frames" if source else "matched frames"} | model.summary)

    return cached("writer", (identity(frames), seed), train)


def identity(frames: Path | None) -> tuple:
    """What a cached H depends on. Original frames count by their pixels, so that an archive may move."""
    source = pair_sources.find_frames(frames)
    pixels = source and pair_sources.original_pairs(clip_files.read_clips(), source).frames.tobytes()
    return (
        RECIPE,
        clip_files.CONTENTS,
        hashlib.sha256(pixels).hexdigest() if pixels else (matching.WALKS, matching.MATCHES),
    )


def write_hints(model: Model, frames: np.ndarray, count: int, temperature: float = TEMPERATURE) -> list[list[str]]:
    """`count` hints for each of `frames` [B, 84, 84]."""
    generator = HintGenerator(len(model.vocabulary))

    def write(weights: Weights, frames: Array) -> Any:
        noise = temperature * jax.random.gumbel(
            jax.random.key(0), (_MOST_WORDS, count, len(frames), len(model.vocabulary))
        )
        return generator.apply({"params": weights}, frames, noise, method=generator.write)

    written = np.asarray(jit(write)(model.weights, frames)).swapaxes(0, 1).tolist()
    return [[" ".join(model.vocabulary[word] for word in takewhile(END.__ne__, ids)) for ids in row] for row in written]


def train_generator(clips: Clips, pairs: Pairs, visible: bool, seed: int) -> Model:
    """Trains H, and the same decoder without the frame. H looks only if it beats that on held-out clips."""
    vocabulary = vocabulary_of([clips.descriptions[row] for row in clips.split(validation=False)])
    texts = word_ids(clips.descriptions, vocabulary)
    training, validation = (pairs.links[np.isin(pairs.links[:, 1], clips.split(side))] for side in (False, True))

    def trained(generator: HintGenerator) -> Weights:
        random = np.random.default_rng(seed)

        def draw() -> tuple:
            frames, rows = random.choice(training, RECIPE.batch_size).T
            kept = (random.random((len(rows), FEATURES)) >= _DROPOUT) / np.float32(1 - _DROPOUT)
            return pairs.frames[frames], rows_of(texts, rows), kept

        def loss(weights: Weights, frames: Array, batch: Padded, kept: Array) -> Array:
            return _surprise(generator, weights, frames, batch, kept) / (batch.lengths + 1).sum()

        weights = fresh_weights(generator, seed, pairs.frames[:1], rows_of(texts, training[:1, 1]))
        return fit("hint module H" if generator.looks else "H without the frame", loss, weights, draw, RECIPE, visible)

    def perplexity(generator: HintGenerator, weights: Weights, frames: np.ndarray) -> float:
        surprise, rows = jit(partial(_surprise, generator)), validation[:, 1]
        pieces = [slice(start, start + 256) for start in range(0, len(rows), 256)]
        total = sum(float(surprise(weights, pairs.frames[frames[part]], rows_of(texts, rows[part]))) for part in pieces)
        return float(np.exp(total / (texts.lengths[rows] + 1).sum()))

    generator, blind = HintGenerator(len(vocabulary)), HintGenerator(len(vocabulary), looks=False)
    weights, frames = trained(generator), validation[:, 0]
    sample = pairs.frames[np.random.default_rng(0).choice(training[:, 0], 512)]
    weights["bridge"] = jax.device_get(
        jit(partial(generator.apply, method="settled_bridge"))({"params": weights}, sample)
    )
    summary = {
        "pairs": len(pairs.links),
        "training_examples": len(training),
        "validation_examples": len(validation),
        "perplexity": perplexity(generator, weights, frames),
        "perplexity_without_frame": perplexity(blind, trained(blind), frames),
        "perplexity_with_wrong_frame": perplexity(generator, weights, np.random.default_rng(0).permutation(frames)),
    }
    return Model(weights, vocabulary, summary)


def _surprise(generator: HintGenerator, weights: Weights, *batch: Any) -> Any:
    return generator.apply({"params": weights}, *batch)
