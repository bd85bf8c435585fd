"""Trains H to describe what a player might do from a frame, and lets it write hints."""

import hashlib
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from abstract_play.hints import clips as clip_files
from abstract_play.hints import data, kernels
from abstract_play.hints import pairs as pair_sources
from abstract_play.hints.clips import Clips
from abstract_play.hints.fitting import Model, Recipe, cached, fit, rows_of, vocabulary_of, word_ids
from abstract_play.hints.networks import FEATURES, Weights, Writer, fresh_weights
from abstract_play.hints.pairs import Pairs
from abstract_play.text.padded import Padded
from abstract_play.text.store import END

RECIPE = Recipe(steps=800, batch_size=32, learning_rate=3e-3, weight_decay=0.1)
TEMPERATURE = 0.7
_DROPOUT = 0.3
_MOST_WORDS = 20


def writer_model(frames: Path | None = None, visible: bool = True) -> Model:
    """H, from the user's cache or trained now: on the authors' frames if the user has them, else on replayed clips."""

    def train() -> Model:
        clips, source = clip_files.read_clips(), pair_sources.find_frames(frames)
        if source:
            pairs = pair_sources.original_pairs(clips, source)
        else:
            pairs = pair_sources.replayed_pairs(clips, data.stored_states()[0], visible)
        model = train_writer(clips, pairs, visible)
        return model._replace(summary={"source": "original frames" if source else "replayed clips"} | model.summary)

    return cached("writer", identity(frames), train)


def identity(frames: Path | None) -> tuple:
    """Original frames count by their pixels, so that an archive may move and a changed one is noticed."""
    source = pair_sources.find_frames(frames)
    pixels = source and pair_sources.original_pairs(clip_files.read_clips(), source).frames.tobytes()
    return RECIPE, clip_files.CONTENTS, hashlib.sha256(pixels).hexdigest() if pixels else pair_sources.TRIES


def write_hints(model: Model, frames: np.ndarray, count: int, temperature: float = TEMPERATURE) -> list[list[str]]:
    """`count` hints for each of `frames` [B, 84, 84]."""
    writer = Writer(len(model.vocabulary))

    def write(weights: Weights, frames: Array) -> Any:
        noise = temperature * jax.random.gumbel(
            jax.random.key(0), (_MOST_WORDS, count, len(frames), len(model.vocabulary))
        )
        return writer.apply({"params": weights}, frames, noise, method=writer.write)

    written = np.asarray(kernels.jit(write)(model.weights, frames)).swapaxes(0, 1).tolist()
    return [[" ".join(model.vocabulary[word] for word in takewhile(END.__ne__, own)) for own in row] for row in written]


def train_writer(clips: Clips, pairs: Pairs, visible: bool) -> Model:
    """Also trains the same decoder without the frame. H looks only if it does better than that on held-out clips."""
    vocabulary = vocabulary_of([clips.descriptions[row] for row in clips.split(validation=False)])
    texts = word_ids(clips.descriptions, vocabulary)
    training, validation = (_examples(clips, pairs, clips.split(validation)) for validation in (False, True))

    def trained(writer: Writer) -> Weights:
        random = np.random.default_rng(0)

        def draw() -> tuple:
            frames, rows = random.choice(training, RECIPE.batch_size).T
            kept = (random.random((len(rows), FEATURES)) >= _DROPOUT) / np.float32(1 - _DROPOUT)
            return pairs.frames[frames], rows_of(texts, rows), kept

        def loss(weights: Weights, frames: Array, own: Padded, kept: Array) -> Array:
            return _surprise(writer, weights, frames, own, kept) / (own.lengths + 1).sum()

        weights = fresh_weights(writer, 0, pairs.frames[:1], rows_of(texts, training[:1, 1]))
        return fit("hint module H" if writer.looks else "H without the frame", loss, weights, draw, RECIPE, visible)

    def perplexity(writer: Writer, weights: Weights, frames: np.ndarray) -> float:
        surprise, rows = kernels.jit(partial(_surprise, writer)), validation[:, 1]
        pieces = [slice(start, start + 256) for start in range(0, len(rows), 256)]
        total = sum(float(surprise(weights, pairs.frames[frames[own]], rows_of(texts, rows[own]))) for own in pieces)
        return float(np.exp(total / (texts.lengths[rows] + 1).sum()))

    writer, blind = Writer(len(vocabulary)), Writer(len(vocabulary), looks=False)
    weights, frames = trained(writer), validation[:, 0]
    sample = pairs.frames[np.random.default_rng(0).choice(training[:, 0], 512)]
    weights["bridge"] = jax.device_get(
        kernels.jit(partial(writer.apply, method="settled_bridge"))({"params": weights}, sample)
    )
    summary = {
        "pairs": len(pairs.links),
        "training_examples": len(training),
        "validation_examples": len(validation),
        "perplexity": perplexity(writer, weights, frames),
        "perplexity_without_frame": perplexity(blind, trained(blind), frames),
        "perplexity_with_wrong_frame": perplexity(writer, weights, np.random.default_rng(0).permutation(frames)),
    }
    return Model(weights, vocabulary, summary)


def _examples(clips: Clips, pairs: Pairs, descriptions: np.ndarray) -> np.ndarray:
    """[B, 2] Each of these descriptions, after each frame that its clip is paired with."""
    links, rows = np.nonzero(pairs.links[:, 1, None] == clips.described[descriptions])
    return np.stack([pairs.links[links, 0], descriptions[rows]], axis=1)


def _surprise(writer: Writer, weights: Weights, *batch: Any) -> Any:
    return writer.apply({"params": weights}, *batch)
