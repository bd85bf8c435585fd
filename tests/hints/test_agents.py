import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from abstract_play.hints.ppo import update as learner
from abstract_play.hints.ppo.learner import PpoLearner
from abstract_play.nn.optimiser import unstacked


class Recall(gymnasium.Env):
    """The first frame shows a cue, and two blank ones follow. The last action wins if its parity is the cue."""

    observation_space, action_space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8), gymnasium.spaces.Discrete(18)

    def __init__(self, shows_cue=True, times_out=False):
        self.shows_cue, self.times_out = shows_cue, times_out

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.moves, frame = self.np_random.integers(2), 0, np.zeros((84, 84), np.uint8)
        frame[:, 42 * self.cue :][:, :42] = 255 * self.shows_cue
        return frame, {"start": 0}

    def step(self, action):
        self.moves += 1
        over = self.moves == 3
        frame, reward = np.full((84, 84), 99 * over, np.uint8), float(over and action % 2 == self.cue)
        return frame, reward, over and not self.times_out, over and self.times_out, {"start": 0}


def start(ppo, seeds=(0,), **settings):
    pool = SyncVectorEnv(
        [lambda: Recall(**settings)] * ppo.num_envs * len(seeds), autoreset_mode=AutoresetMode.SAME_STEP
    )
    agents = PpoLearner(
        ppo, [learner.initial_state(ppo, seed) for seed in seeds], list(map(np.random.default_rng, seeds))
    )
    agents.see(*pool.reset(seed=[100 * seed + env for seed in seeds for env in range(ppo.num_envs)]))
    return agents, pool


@pytest.mark.parametrize(("shows_cue", "least", "most"), [(True, 0.95, 1), (False, 0.35, 0.65)])
def test_ppo_solves_a_task_that_needs_memory(ppo, shows_cue, least, most):
    agents, pool = start(ppo, shows_cue=shows_cue)
    rates = []
    for _ in range(160 if shows_cue else 60):
        frames, rollout, _, _ = agents.play(pool)
        agents.learn(frames, rollout)
        rates.append(rollout.rewards.sum() / rollout.ends.sum())
    assert least <= np.mean(rates[-15:]) <= most


@pytest.mark.parametrize("times_out", [False, True])
def test_a_rollout_keeps_episodes_apart_and_values_time_outs(ppo, times_out):
    agents, pool = start(ppo, times_out=times_out)
    (frames, rollout, _, _), following = agents.play(pool), agents.play(pool).rollout
    assert rollout.firsts[0, :, 0].tolist() == [True, False, False] * 2 + [True, False]
    assert frames[0, :, ::3].max(axis=(-1, -2)).min() == 255  # A cue, not the last frame of the episode before.
    assert len(np.unique(rollout.values[rollout.firsts].round(5))) == 2  # One for each cue, so the memory was cleared.
    np.testing.assert_array_equal(rollout.next_values[0, [0, 1, -1]], [*rollout.values[0, 1:3], following.values[0, 0]])

    weights, memory = unstacked(agents.state, 0).params, rollout.memory[0]
    act = jax.jit(learner.act, static_argnums=0)
    for frame in [*np.concatenate(frames[0], axis=1)[:3], np.full((ppo.num_envs, 84, 84), 99, np.uint8)]:
        outputs, memory = act(ppo, weights, frame, memory, np.zeros(ppo.num_envs, bool))
    np.testing.assert_allclose(rollout.next_values[0, 2], outputs[:, -1] * times_out, atol=1e-3)


def test_runs_trained_together_learn_what_each_would_alone(ppo):
    def after_an_update(seeds):
        agents, pool = start(ppo, seeds)
        frames, rollout, _, _ = agents.play(pool)
        return rollout.actions[-1], agents.learn(frames, rollout)[-1]

    (actions, metrics), (alone_actions, alone_metrics) = after_an_update((0, 1)), after_an_update((1,))
    np.testing.assert_array_equal(actions, alone_actions)
    np.testing.assert_allclose(metrics, alone_metrics, rtol=0.02, atol=1e-4)
