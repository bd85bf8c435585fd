"""What each loss term costs and how hard it pulls, on a run's own replay."""

import math
import os
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from jax.extend.core import Jaxpr, jaxprs_in_params

from abstract_play.config import Config
from abstract_play.dqn.batches import Batch, make_batch
from abstract_play.dqn.encoder_choice import kind_of
from abstract_play.dqn.replay import Memory
from abstract_play.dqn.update import Model, grown, loss
from abstract_play.nn.capacity import Capacities
from abstract_play.nn.compiling import compiler_options, precision
from abstract_play.nn.cpu import PackedTargets, PackedTexts
from abstract_play.nn.kernel_choice import choose_kernel
from abstract_play.nn.optimiser import LearnerState, Params
from abstract_play.runs.allocator import reuse_freed_memory
from abstract_play.runs.compile_cache import compile_cache
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent
from abstract_play.skills.extra_losses import require_functions
from abstract_play.support.errors import UserError


def profile_losses(
    run: str | os.PathLike[str],
    repeats: int = 10,
    extra_losses: Mapping[Any, float] | None = None,
    intrinsic_rewards: Mapping[Any, float] | None = None,
    encoder: Any = None,
) -> dict[str, dict[str, Any]]:
    """Takes the gradient of each weighted term alone, and of "all" together, on one batch from a run's checkpoint.

    Each entry has `loss`, `seconds` (the median of `repeats`), `flops`, `gradient_norm` and `gradient_norms` by module.
    Its `angles` to each entry's gradient are in degrees, over the weights that both reach.
    Every term needs the encoders, so their cost is in each entry, and the entries add up to more than "all".
    A run that was trained with `extra_losses`, `intrinsic_rewards` or a Flax module as `encoder` needs them here too.
    """
    if repeats < 1:
        raise UserError(f"repeats must be at least 1, not {repeats}")
    config, saved = Config.stored_in(RunFolder(run)), saved_agent(RunFolder(run))
    config = config.with_encoder(encoder, is_used=kind_of(config.encoder) == "module")
    for name, functions in (("extra_losses", extra_losses), ("intrinsic_rewards", intrinsic_rewards)):
        stored, config = config.to_json()[name], replace(config, **{name: functions or getattr(config, name)})  # type: ignore[arg-type]
        if config.to_json()[name] != stored:
            raise UserError(f"{run} was trained with other {name.replace('_', ' ')}: {stored}.")
        require_functions(getattr(config, name), name)
    if (examples := config.agent_class().stored_batch(config, saved, np.random.default_rng(0))) is None:
        raise UserError(f"{run} has nothing to learn from yet. Train it further.")
    whole = config.agent_class().model_for(config)
    memory = Memory.from_state_dict(saved["actor"]["memory"], config)
    state = grown(LearnerState(**saved["learner"]["state"]), whole, config.seed, len(memory.store.word_ids))
    params, profile, gradients = jax.device_put(state.params), dict[str, dict[str, Any]](), {}
    with compile_cache(config.compile_cache), reuse_freed_memory(), precision(config.dtype):
        for name, model in [*((term[0], replace(whole, weights=(term,))) for term in whole.weights), ("all", whole)]:
            packed, batch = (
                make_batch(kernel, memory, examples, model.layout, Capacities())
                for kernel in ("packed", choose_kernel("auto"))
            )
            function = jax.value_and_grad(partial(loss, model), has_aux=True)
            function = jax.jit(function, compiler_options=compiler_options())
            seconds = []
            for _ in range(repeats + 1):  # The first call compiles.
                started = time.perf_counter()
                (value, _), gradient = jax.block_until_ready(function(params, batch))
                seconds.append(time.perf_counter() - started)
            gradients[name] = jax.tree.leaves(jax.device_get(gradient))
            norms = {module: float(optax.tree.norm(part)) for module, part in gradient.items()}
            profile[name] = {
                "loss": float(value),
                "seconds": statistics.median(seconds[1:]),
                "flops": useful_flops(model, params, packed),
                "gradient_norm": math.hypot(*norms.values()),
                "gradient_norms": norms,
            }
    for name, entry in profile.items():
        entry["angles"] = {other: angle(gradients[name], theirs) for other, theirs in gradients.items()}
    return profile


def angle(left: Sequence[np.ndarray], right: Sequence[np.ndarray]) -> float:
    """In degrees, between two gradients, over the arrays that are not zero in either. NaN if there is none."""
    shared = [
        np.stack([first.ravel(), other.ravel()])
        for first, other in zip(left, right, strict=True)
        if first.any() and other.any()
    ]
    if not shared:
        return math.nan
    first, other = np.concatenate(shared, axis=1, dtype=float)
    return math.degrees(math.acos(np.clip(first @ other / math.sqrt((first @ first) * (other @ other)), -1, 1)))


def useful_flops(model: Model, params: Params, batch: Batch) -> int:
    """Operations in the matrix products that the gradient needs, for a packed batch.

    In the GRUs and the softmax, padding, recomputation and work that deduplication saves do not count. Another
    encoder's padding counts, and its loops do not.
    """
    texts, targets, size = batch.choices.texts, batch.targets, model.network.hidden_size
    steps = words = predictions = 0
    if isinstance(texts, PackedTexts):
        steps = int(np.count_nonzero(np.unique(np.concatenate([texts.layout.parents, *texts.last_rows]))))
        words = int(np.count_nonzero(texts.layout.words))
    if isinstance(targets, PackedTargets):
        words += int(np.count_nonzero(targets.layout.words))
        predictions = int(np.count_nonzero(targets.weights))
    products = 3 * size * ((steps + predictions) * size + words * model.network.embedding_size)
    products += predictions * size * int(batch.known_words)
    gradient = jax.make_jaxpr(jax.grad(partial(loss, model), has_aux=True))(params, batch)
    # A multiply and an add, forward and for each of the two operands' gradients.
    return int(2 * 3 * products) + _flops_outside_loops(gradient.jaxpr)


def _flops_outside_loops(jaxpr: Jaxpr) -> int:
    flops = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            left, result = equation.invars[0].aval, equation.outvars[0].aval
            flops += 2 * result.size * math.prod(left.shape[axis] for axis in contracted)  # type: ignore[attr-defined]
        elif equation.primitive.name not in ("while", "scan"):
            flops += sum(map(_flops_outside_loops, jaxprs_in_params(equation.params)))
    return flops
