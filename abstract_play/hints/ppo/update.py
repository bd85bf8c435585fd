"""The policy, acting and PPO's update, as pure jitted functions of S runs at once."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from abstract_play.hints.console import ACTIONS, FRAME
from abstract_play.hints.layers.compiling import jit
from abstract_play.hints.layers.modules import FrameEncoder, Gru, Layer, Weights, fresh_weights
from abstract_play.hints.ppo import losses
from abstract_play.hints.ppo.settings import Ppo
from abstract_play.nn.optimiser import LearnerState, adam_step, untrained

METRICS = ("loss_policy", "loss_value", "entropy", "clipped_share", "gradient_norm")
_EPSILON = 1e-5  # Adam's.


class Policy(nn.Module):
    """The policy P: a frame encoder, a GRU, and heads for the actions and the value. It never sees the hint."""

    memory_size: int

    @nn.compact
    def __call__(self, frames: Array, memory: Array, firsts: Array) -> tuple[Array, Array, Array]:
        """Logits [T, N, A], values [T, N] and the last memory [N, H]. `firsts` [T, N] marks where episodes begin."""
        states = Gru(self.memory_size, name="gru")(FrameEncoder(name="eyes")(frames), memory, ~firsts)
        return Layer(ACTIONS, name="logits")(states), Layer(1, name="value")(states)[..., 0], states[-1]


class Rollout(NamedTuple):
    """T steps of N environments. Each array is [T, N], unless it says otherwise."""

    memory: Any  # [N, H] Before the first step.
    firsts: Any  # Whether the frame is an episode's first.
    actions: Any
    log_probabilities: Any  # Of the actions.
    values: Any
    rewards: Any
    next_values: Any  # See `losses.advantages`.
    ends: Any


def initial_state(ppo: Ppo, seed: int, weights: Weights | None = None) -> LearnerState:
    """The state before the first update, with `weights` or else random ones."""
    example = np.zeros((1, 1, *FRAME), np.uint8), np.zeros((1, ppo.memory_size), np.float32), np.zeros((1, 1), bool)
    return untrained(weights or fresh_weights(Policy(ppo.memory_size), seed, *example))


def act(ppo: Ppo, weights: Weights, frames: Array, memory: Array, firsts: Array) -> tuple[Array, Array]:
    """One step of N environments. Returns log-probabilities with the value last [N, A + 1], and the memory."""
    logits, values, memory = _policy(ppo, weights, frames[None], memory, firsts[None])
    return jnp.concatenate([jax.nn.log_softmax(logits[0]), values.T], axis=1), memory


def update(ppo: Ppo, state: LearnerState, frames: Any, rollout: Rollout, order: Array) -> tuple[LearnerState, Array]:
    """The advantages and every gradient step of a rollout. Returns the means of `METRICS`.

    Minibatch `m` is the m-th group of neighbouring environments. `frames` is [M, T, N / M, 84, 84], and
    `order` [epochs M] names the minibatch of each step.
    """
    gains = losses.advantages(
        rollout.rewards, rollout.values, rollout.next_values, rollout.ends, ppo.discount, ppo.gae_lambda
    )
    returns, gains = gains + rollout.values, (gains - gains.mean()) / (gains.std() + ppo.advantage_epsilon)
    whole = rollout.firsts, rollout.actions, rollout.log_probabilities, gains, returns
    columns = tuple(column.reshape(len(column), ppo.minibatches, -1).swapaxes(0, 1) for column in whole)
    minibatches = frames, rollout.memory.reshape(ppo.minibatches, -1, ppo.memory_size), *columns

    def step(state: LearnerState, index: Array) -> tuple[LearnerState, Array]:
        minibatch = jax.tree.map(lambda array: array[index], minibatches)
        gradients, metrics = jax.grad(partial(loss, ppo), has_aux=True)(state.params, *minibatch)
        state, norm = adam_step(state, gradients, ppo.learning_rate, ppo.max_gradient_norm, _EPSILON)
        return state, jnp.append(metrics, norm)

    state, metrics = lax.scan(step, state, order)
    return state, metrics.mean(0)


def loss(
    ppo: Ppo,
    weights: Weights,
    frames: Any,
    memory: Array,
    firsts: Array,
    actions: Array,
    old_log_probabilities: Array,
    advantages: Array,
    returns: Array,
) -> tuple[Array, Array]:
    """PPO's loss on one minibatch, and the first four of `METRICS`."""
    logits, values, _ = _policy(ppo, weights, frames, memory, firsts)
    log_probabilities = jax.nn.log_softmax(logits)
    log_ratios = jnp.take_along_axis(log_probabilities, actions[..., None], -1)[..., 0] - old_log_probabilities
    policy = losses.clipped_surrogate(log_ratios, advantages, ppo.clip).mean()
    value, entropy = jnp.square(values - returns).mean(), losses.entropy(log_probabilities).mean()
    clipped = (jnp.abs(jnp.exp(log_ratios) - 1) > ppo.clip).mean()
    total = policy + ppo.value_weight * value - ppo.entropy_weight * entropy
    return total, jnp.stack([policy, value, entropy, clipped])


@cache
def compiled(ppo: Ppo) -> tuple[Callable, Callable]:
    """`act` and `update`, with a leading axis of runs on every array."""
    return jit(_over_runs(partial(act, ppo))), jit(_over_runs(partial(update, ppo)), donate_argnums=0)


def _policy(ppo: Ppo, weights: Weights, *inputs: Any) -> Any:
    return Policy(ppo.memory_size).apply({"params": weights}, *inputs)


def with_run_axis(tree: Any) -> Any:
    """Adds a leading axis of one run to every array."""
    return jax.tree.map(lambda array: array[None], tree)


def _over_runs(function: Callable) -> Callable:
    def over_runs(*arguments: Any) -> Any:
        if len(jax.tree.leaves(arguments)[0]) > 1:
            return jax.vmap(function)(*arguments)
        # `vmap` would copy the arrays of each call to a CPU's kernels.
        return with_run_axis(function(*jax.tree.map(lambda array: array[0], arguments)))

    return over_runs
