from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from abstract_play.hints import Config
from abstract_play.hints.layers.modules import fresh_weights
from abstract_play.hints.ppo.learner import PpoLearner
from abstract_play.hints.ppo.update import initial_state
from abstract_play.hints.reward_model.model import RewardModel
from abstract_play.hints.reward_model.shaping import (
    DenseShaper,
    PotentialShaper,
    ShapingParameters,
    Steps,
    dense_shaping,
    potential_shaping,
)

WHOLE_REFUND = partial(DenseShaper, refund=1)


def column(*values):
    return np.array(values)[:, None]


def episode(actions, ending=None):
    """One episode, which ends at the goal, in a death, or not at all."""
    firsts, last = np.arange(len(actions))[:, None] == 0, np.arange(len(actions))[:, None] == len(actions) - 1
    return Steps(column(*actions), firsts, 0 * firsts, last & (ending == "goal"), last & (ending is not None))


@pytest.fixture(scope="module")
def judge():
    """An R with random weights and strong opinions, and two hints."""
    weights = fresh_weights(RewardModel(), 0, np.zeros(18), np.zeros(128))
    weights["actions"]["output"]["kernel"] *= 30
    return ShapingParameters(weights, np.float32(np.random.default_rng(0).normal(size=(2, 128))), np.array([[0], [1]]))


def test_dense_shaping_by_hand():
    related, after_death = column(0.5, 0.1, 0.3), column(0.5, 0.3, 0.3)
    for ending, last in [(None, 0.03), ("goal", 1), ("death", 0.03 + 0.9 * 0.3)]:
        assert np.ravel(dense_shaping(related, after_death, episode([0] * 3, ending), 0.9)) == pytest.approx(
            [0.05, 0.01, last]
        )


def test_potential_shaping_by_hand():
    potentials, firsts = column(0.5, -0.5, 1.0, 0.25), column(False, False, True, False)
    # 0.9 * 0.5 - 0.2;  0.9 * -0.5 - 0.5;  a new episode: 0.9 * 1 - 0;  0.9 * 0.25 - 1
    rewards = potential_shaping(potentials, np.array([0.2]), firsts, discount=0.9)
    assert np.ravel(rewards) == pytest.approx([0.25, -0.95, 0.9, -0.775])


@pytest.mark.parametrize("kind", [partial(DenseShaper, refund=0.5), PotentialShaper])
def test_a_shaper_follows_each_episode_across_rollouts(judge, kind):
    def related(hint, counts):
        frequencies = np.bincount(list(counts), list(counts.values()), 18) / sum(counts.values())
        logits = RewardModel().apply({"params": judge.weights}, frequencies, judge.hints[hint])
        return 1 / (1 + np.exp(float(logits[0] - logits[1])))

    shaper, no, random = kind(judge, 1, discount=0.9, decay=0.5), [False, False], np.random.default_rng(0)
    rollouts = [([3, 4], [True, False], [0, 0], no, no), ([4, 5], [False, True], [0, 1], no, [True, True])]
    rewards = np.ravel([shaper.shape(Steps(*(column(*own) for own in rollout)), random)[0] for rollout in rollouts])
    p = np.array([*(related(0, own) for own in ({3: 1}, {3: 0.5, 4: 1}, {3: 0.25, 4: 1.5})), related(1, {5: 1})])
    dense, potential = 0.1 * p + [0, 0, 0.45 * p[:3].mean(), 0.45 * p[3]], 2 * p - 1
    wanted = 0.9 * potential - [0, *potential[:2], 0] if kind is PotentialShaper else dense
    assert rewards == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(("kind", "can_pay"), [(WHOLE_REFUND, False), (PotentialShaper, True)])
def test_only_the_released_shaping_can_pay_for_putting_off_the_goal(judge, kind, can_pay):
    def value(actions, ending, weight):
        steps = episode(actions, ending)
        shaping = kind(judge, 1, 0.99, 0.8).shape(steps, np.random.default_rng(0))[0]
        return 0.99 ** np.arange(len(actions)) @ np.ravel(steps.won + weight * shaping)

    random, gains = np.random.default_rng(0), []
    for _ in range(40):
        way, detour = [*random.integers(18, size=5)], [random.integers(18)] * random.choice([1, 20])
        weight = random.choice([0.4, 1, 100])
        gains += [
            value(way + detour, ending, weight) - value(way, "goal", weight) for ending in ("goal", "death", None)
        ]
    assert (max(gains) > 0) == can_pay


def test_a_whole_refund_pays_nothing_for_dying_or_for_living(judge):
    def value(moves):
        shaping = WHOLE_REFUND(judge, 1, 0.9, 0.8).shape(episode([3] * moves, "death"), np.random.default_rng(0))[0]
        return 0.9 ** np.arange(moves) @ np.ravel(shaping)

    assert 0 < value(1) == pytest.approx(value(25), abs=1e-5)


class Doorstep(gymnasium.Env):
    """The goal is one step away, by any even action."""

    observation_space, action_space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8), gymnasium.spaces.Discrete(18)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros((84, 84), np.uint8), {"start": 0}

    def step(self, action):
        return np.zeros((84, 84), np.uint8), float(action % 2 == 0), action % 2 == 0, False, {"start": 0}


def test_ppo_learns_to_reach_the_goal_although_r_favours_dawdling(ppo):
    """R calls every dawdling action related, and no other."""
    pool = SyncVectorEnv([Doorstep] * ppo.num_envs, autoreset_mode=AutoresetMode.SAME_STEP)
    learner, weight = (
        PpoLearner(ppo, [initial_state(ppo, 0)], [np.random.default_rng(0)]),
        Config().resolved().shaping_weight,
    )
    learner.see(*pool.reset(seed=0))
    rates = []
    for _ in range(150):
        frames, rollout, terminated, starts = learner.play(pool)
        steps = Steps(rollout.actions, rollout.firsts, starts, rollout.rewards > 0, terminated)
        shaping = dense_shaping(rollout.actions % 2, rollout.actions % 2, steps, ppo.discount)
        learner.learn(frames, rollout._replace(rewards=rollout.rewards + weight * shaping))
        rates.append(rollout.rewards.mean())
    assert np.mean(rates[-30:]) > 0.65  # It begins at a half.
