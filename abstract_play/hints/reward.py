"""Trains R to tell whether action frequencies fit a description."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from abstract_play.hints import clips as clip_files
from abstract_play.hints import kernels
from abstract_play.hints.clips import CLIP_FRAMES, Clips
from abstract_play.hints.console import ACTIONS, DOWN, UP
from abstract_play.hints.fitting import Model, Recipe, cached, fit, rows_of, vocabulary_of, word_ids
from abstract_play.hints.networks import TEXT_SIZE, HintEncoder, Judge, Weights, fresh_weights
from abstract_play.text.padded import Padded
from abstract_play.text.store import UNKNOWN

RECIPE = Recipe(steps=800, batch_size=64, learning_rate=3e-3, weight_decay=0.1)
KINDS = {"related": 0.5, "swapped": 0.25, "random": 0.25}  # Each kind of example, and its share.
_WINDOWS, _SCORED_WINDOWS = 8, 16  # For each description.
_LEAST_MOVING_FRAMES = 5  # As in the authors' code, a window with fewer plain directions is no example.
_WORD_DROPOUT = 0.1


def reward_model(visible: bool = True) -> Model:
    """R, from the user's cache or trained now."""
    return cached("reward", identity(), lambda: train_reward(clip_files.read_clips(), visible))


def identity() -> tuple:
    return RECIPE, clip_files.CONTENTS


def encode_hints(model: Model, hints: list[str]) -> np.ndarray:
    """[B, 128]"""
    encode = kernels.jit(HintEncoder(len(model.vocabulary)).apply)
    return np.asarray(encode({"params": model.weights["encoder"]}, word_ids(hints, model.vocabulary)))


def train_reward(clips: Clips, visible: bool) -> Model:
    training, validation = clips.split(validation=False), clips.split(validation=True)
    vocabulary = vocabulary_of([clips.descriptions[row] for row in training])
    texts, encoder = word_ids(clips.descriptions, vocabulary), HintEncoder(len(vocabulary))
    counts = np.pad(np.eye(ACTIONS, dtype=np.float32)[clips.actions].cumsum(1), ((0, 0), (1, 0), (0, 0)))
    random = np.random.default_rng(0)

    def draw() -> tuple:
        rows = random.choice(training, RECIPE.batch_size)
        own = rows_of(texts, rows)
        dropped: Any = np.where(random.random(own.values.shape) < _WORD_DROPOUT, UNKNOWN, own.values)
        return own._replace(values=dropped), *examples(counts, clips.described[rows], _WINDOWS, random)

    def loss(weights: Weights, *batch: Any) -> Array:
        errors = _by_kind(encoder, optax.softmax_cross_entropy_with_integer_labels, weights, *batch)
        return errors @ jnp.array(list(KINDS.values()))

    def accuracies(rows: np.ndarray) -> dict[str, Any]:
        batch = examples(counts, clips.described[rows], _SCORED_WINDOWS, np.random.default_rng(1))
        is_right = kernels.jit(partial(_by_kind, encoder, lambda logits, labels: logits.argmax(-1) == labels))
        right = dict(zip(KINDS, is_right(weights, rows_of(texts, rows), *batch).tolist(), strict=True))
        overall = sum(share * right[kind] for kind, share in KINDS.items())
        return {"descriptions": len(rows), "accuracy": overall, **right}

    weights = {
        "encoder": fresh_weights(encoder, 0, rows_of(texts, training[:1])),
        "judge": fresh_weights(Judge(), 0, np.zeros(ACTIONS), np.zeros(TEXT_SIZE)),
    }
    weights = fit("reward R", loss, weights, draw, RECIPE, visible)
    return Model(weights, vocabulary, {"training": accuracies(training), "validation": accuracies(validation)})


def examples(counts: np.ndarray, clips: np.ndarray, windows: int, random: np.random.Generator) -> tuple:
    """K examples of each kind for B descriptions of `clips`, from running action counts [C, 151, A].

    Returns frequencies [3, B, K, A], which description goes with each [3, B, K], and whether it counts [3, B, K].
    """
    shape = (len(clips), windows)
    first, last = np.sort(random.integers(CLIP_FRAMES, size=(2, *shape)), axis=0)
    played = counts[clips[:, None], last] - counts[clips[:, None], first]
    moving = played[..., UP : DOWN + 1].sum(-1) >= _LEAST_MOVING_FRAMES
    own, others = np.indices(shape)[0], random.integers(len(clips), size=shape)
    amounts = np.stack([played, played, random.random(played.shape, np.float32)])
    frequencies = amounts / np.maximum(amounts.sum(-1, keepdims=True), 1)
    return frequencies, np.stack([own, others, own]), np.stack([moving, moving & (clips[others] != clips[own]), moving])


def _by_kind(
    encoder: HintEncoder, measure: Any, weights: Weights, texts: Padded, frequencies: Array, rows: Array, counted: Array
) -> Array:
    """The mean of `measure(logits, labels)` for each kind. A description is encoded once for all of its examples."""
    hints: Any = encoder.apply({"params": weights["encoder"]}, texts)
    logits = Judge().apply({"params": weights["judge"]}, frequencies, hints[rows])
    labels = jnp.zeros_like(rows).at[0].set(1)
    return jax.vmap(lambda values, mask: (values * mask).sum() / jnp.maximum(mask.sum(), 1))(
        measure(logits, labels), counted
    )
