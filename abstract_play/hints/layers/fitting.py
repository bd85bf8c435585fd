"""What the reward model and the hint generator share: a vocabulary, a supervised loop, and the user's cache."""

import hashlib
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from abstract_play.hints.layers.compiling import jit
from abstract_play.hints.layers.modules import Weights
from abstract_play.hints.words import MAX_WORDS
from abstract_play.nn.padded import Padded
from abstract_play.nn.vocabulary import TextStore
from abstract_play.runs.checkpoints import Checkpoints, DamagedCheckpoints
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.progress import progress
from abstract_play.support.downloads import writable_cache
from abstract_play.support.printing import say

_MODEL_VERSION = 1  # Raise this when a change to the code makes cached models stale.
_PACE_OF_THE_FRAME_ENCODER = 0.1  # Of the learning rate, for H's layers before the decoder.
_LEAST_USES = 5  # Rarer words are read as the unknown word, which so gets trained.


class Model(NamedTuple):
    """A trained model, with its words and the figures of its training."""

    weights: Weights
    vocabulary: list[str]
    summary: dict[str, Any]


class Recipe(NamedTuple):
    """The settings of a supervised training. They are part of a cached model's identity."""

    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float


def vocabulary_of(texts: Sequence[str]) -> list[str]:
    """The reserved words, and those that the texts use often enough."""
    uses = Counter(word for text in texts for word in text.split())
    return [*TextStore(MAX_WORDS, 0).word_ids, *sorted(word for word in uses if uses[word] >= _LEAST_USES)]


def word_ids(texts: Sequence[str], vocabulary: Sequence[str]) -> Padded:
    """The texts as ids [B, W], as wide as the longest."""
    store = TextStore(MAX_WORDS, len(vocabulary), vocabulary)
    ids = np.array([store.add(text) for text in texts])
    lengths = store.texts.lengths(ids)
    values = np.zeros((len(ids), lengths.max()), np.int32)
    values[np.arange(lengths.max()) < lengths[:, None]] = store.texts.join(ids)
    return Padded(values, lengths)  # type: ignore[arg-type]


def rows_of(texts: Padded, rows: np.ndarray) -> Padded:
    """Some of a batch of padded texts."""
    return Padded(texts.values[rows], texts.lengths[rows])


def fit(
    title: str, loss: Callable, weights: Weights, draw: Callable[[], Any], recipe: Recipe, visible: bool
) -> Weights:
    """Lowers `loss(weights, *draw())` by AdamW."""
    rate = optax.warmup_cosine_decay_schedule(0, recipe.learning_rate, recipe.steps // 20, recipe.steps)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate, weight_decay=recipe.weight_decay))

    def step(weights: Weights, moments: Any, batch: Any) -> tuple[Weights, Any]:
        changes, moments = optimiser.update(jax.grad(loss)(weights, *batch), moments, weights)
        for part in changes.keys() & {"eyes", "bridge"}:  # At the text's pace, they soon give every frame one state.
            changes[part] = optax.tree.scale(_PACE_OF_THE_FRAME_ENCODER, changes[part])
        return optax.apply_updates(weights, changes), moments

    compiled, moments = jit(step, donate_argnums=(0, 1)), jax.jit(optimiser.init)(weights)
    with progress(title, recipe.steps, math.inf, visible) as report:
        for done in range(recipe.steps):
            weights, moments = compiled(jax.block_until_ready(weights), moments, draw())
            report(done + 1, ())
    return jax.device_get(weights)


def model_folder(name: str, identity: Any) -> Path:
    """The folder in the user's cache for the model that `identity` describes."""
    digest = hashlib.sha256(repr((_MODEL_VERSION, identity)).encode()).hexdigest()
    return writable_cache() / "hints" / "models" / f"{name}-{digest[:12]}"


def cached(name: str, identity: Any, train: Callable[[], Model]) -> Model:
    """The model that `identity` describes. If several processes want it, one trains it and the others wait."""
    folder = RunFolder(model_folder(name, identity))
    checkpoints = Checkpoints(folder.path)
    with folder.locked(wait=True):
        try:
            saved = checkpoints.load()
        except DamagedCheckpoints:
            say(f"The model in {folder.path} is damaged. Training it again.")
            saved = None
        if saved is None:
            started = time.monotonic()
            saved = train()._asdict()
            saved["summary"]["seconds"] = round(time.monotonic() - started, 1)
            checkpoints.save(0, saved)
            checkpoints.wait()
    return Model(**saved)
