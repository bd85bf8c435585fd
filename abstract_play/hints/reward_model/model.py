"""The reward model R, and its training to tell whether action frequencies fit a description."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from abstract_play.hints import clips as clip_files
from abstract_play.hints.clips import CLIP_FRAMES, Clips
from abstract_play.hints.console import ACTIONS, DOWN, UP
from abstract_play.hints.layers.compiling import jit
from abstract_play.hints.layers.fitting import Model, Recipe, cached, fit, rows_of, vocabulary_of, word_ids
from abstract_play.hints.layers.modules import EMBEDDING_SIZE, TEXT_SIZE, Gru, Layer, Weights, fresh_weights
from abstract_play.nn.padded import Padded
from abstract_play.nn.vocabulary import UNKNOWN

RECIPE = Recipe(steps=800, batch_size=64, learning_rate=3e-3, weight_decay=0.1)
KINDS = {"related": 0.5, "swapped": 0.25, "random": 0.25}  # Each kind of example, and its share.
_WINDOWS, _SCORED_WINDOWS = 8, 16  # For each description.
_LEAST_MOVING_FRAMES = 5  # As in the authors' code, a window with fewer plain directions is no example.
_WORD_DROPOUT = 0.1


class _Mlp(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        for depth in range(2):
            inputs = nn.relu(Layer(TEXT_SIZE, name=f"relu_{depth}")(inputs))
        return Layer(self.outputs, name="output")(inputs)


class HintEncoder(nn.Module):
    """R's reading of hints [B, W]: the mean state [B, 128] of the second of two GRUs."""

    vocabulary_size: int

    @nn.compact
    def __call__(self, hints: Padded) -> Array:
        """A vector [B, H] for each hint."""
        states = nn.Embed(self.vocabulary_size, EMBEDDING_SIZE, name="words")(hints.values.T)
        start = jnp.zeros((len(hints.lengths), TEXT_SIZE))
        for depth in range(2):
            states = Gru(TEXT_SIZE, name=f"gru_{depth}")(states, start, jnp.ones(states.shape[:2], bool))
        return (states * hints.mask.T[..., None]).sum(0) / hints.lengths[:, None]


class RewardModel(nn.Module):
    """R's logits [..., 2] for unrelated and related, from action frequencies [..., A] and encoded hints [..., 128]."""

    @nn.compact
    def __call__(self, frequencies: Array, hints: Array) -> Array:
        """The logits [..., 2] of unrelated and related."""
        actions = _Mlp(TEXT_SIZE, name="actions")(frequencies)
        return _Mlp(2, name="classifier")(jnp.concatenate([actions, hints], axis=-1))


def reward_model(visible: bool = True) -> Model:
    """R, from the user's cache or trained now."""
    return cached("reward", identity(), lambda: train_reward(clip_files.read_clips(), visible))


def identity() -> tuple:
    """What a cached R depends on."""
    return RECIPE, clip_files.CONTENTS


def encode_hints(model: Model, hints: list[str]) -> np.ndarray:
    """R's vectors [B, 128] for hints."""
    encode = jit(HintEncoder(len(model.vocabulary)).apply)
    return np.asarray(encode({"params": model.weights["encoder"]}, word_ids(hints, model.vocabulary)))


def train_reward(clips: Clips, visible: bool) -> Model:
    """Trains R on the authors' split of the clips, and measures its accuracy on both sides."""
    training, validation = clips.split(validation=False), clips.split(validation=True)
    vocabulary = vocabulary_of([clips.descriptions[row] for row in training])
    texts, encoder = word_ids(clips.descriptions, vocabulary), HintEncoder(len(vocabulary))
    counts = np.pad(np.eye(ACTIONS, dtype=np.float32)[clips.actions].cumsum(1), ((0, 0), (1, 0), (0, 0)))
    random = np.random.default_rng(0)

    def draw() -> tuple:
        rows = random.choice(training, RECIPE.batch_size)
        drawn = rows_of(texts, rows)
        dropped: Any = np.where(random.random(drawn.values.shape) < _WORD_DROPOUT, UNKNOWN, drawn.values)
        return drawn._replace(values=dropped), *examples(counts, clips.described[rows], _WINDOWS, random)

    def loss(weights: Weights, *batch: Any) -> Array:
        errors = _by_kind(encoder, optax.softmax_cross_entropy_with_integer_labels, weights, *batch)
        return errors @ jnp.array(list(KINDS.values()))

    def accuracies(rows: np.ndarray) -> dict[str, Any]:
        batch = examples(counts, clips.described[rows], _SCORED_WINDOWS, np.random.default_rng(1))
        is_right = jit(partial(_by_kind, encoder, lambda logits, labels: logits.argmax(-1) == labels))
        right = dict(zip(KINDS, is_right(weights, rows_of(texts, rows), *batch).tolist(), strict=True))
        overall = sum(share * right[kind] for kind, share in KINDS.items())
        return {"descriptions": len(rows), "accuracy": overall, **right}

    weights = {
        "encoder": fresh_weights(encoder, 0, rows_of(texts, training[:1])),
        "judge": fresh_weights(RewardModel(), 0, np.zeros(ACTIONS), np.zeros(TEXT_SIZE)),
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
    itself, others = np.indices(shape)[0], random.integers(len(clips), size=shape)
    amounts = np.stack([played, played, random.random(played.shape, np.float32)])
    frequencies = amounts / np.maximum(amounts.sum(-1, keepdims=True), 1)
    return (
        frequencies,
        np.stack([itself, others, itself]),
        np.stack([moving, moving & (clips[others] != clips[itself]), moving]),
    )


def _by_kind(
    encoder: HintEncoder, measure: Any, weights: Weights, texts: Padded, frequencies: Array, rows: Array, counted: Array
) -> Array:
    """The mean of `measure(logits, labels)` for each kind. A description is encoded once for all of its examples."""
    hints: Any = encoder.apply({"params": weights["encoder"]}, texts)
    logits = RewardModel().apply({"params": weights["judge"]}, frequencies, hints[rows])
    labels = jnp.zeros_like(rows).at[0].set(1)
    return jax.vmap(lambda values, mask: (values * mask).sum() / jnp.maximum(mask.sum(), 1))(
        measure(logits, labels), counted
    )
