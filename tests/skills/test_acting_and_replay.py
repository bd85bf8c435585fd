import numpy as np
import pytest

from abstract_play.config import Config
from abstract_play.dqn.actor import choose
from abstract_play.dqn.replay import Replay, SkillPrior, Transitions

VALUES = np.tile([-5 + np.log(3), -5, -np.inf, -np.inf], (20_000, 1))


@pytest.mark.parametrize(
    ("settings", "steps", "share"),
    [
        ({"acting": "softmax"}, 0, 3 / 4),
        ({"acting": "softmax", "temperature": 0.5}, 0, 9 / 10),
        ({"acting": "epsilon"}, 0, 1 / 2),
        ({"acting": "epsilon", "final_epsilon": 0.16}, 50, 1 - 0.4 / 2),
        ({"acting": "epsilon", "final_epsilon": 0.16}, 900, 1 - 0.16 / 2),
    ],
)
def test_choices_follow_their_distribution_and_never_fall_on_padding(settings, steps, share):
    chosen = choose(Config(epsilon_steps=100, **settings), VALUES, steps, np.random.default_rng(0))
    assert set(chosen) == {0, 1}
    assert np.mean(chosen == 0) == pytest.approx(share, abs=0.01)


def test_discrete_skills_are_one_hot():
    skills = SkillPrior(4, discrete=True).draw(np.random.default_rng(0), 100)
    assert np.unique(skills, axis=0).tolist() == np.eye(4)[::-1].tolist()


def marked(*rewards):
    return Transitions.zeros((len(rewards),), 8)._replace(reward=np.array(rewards))


def drawn(replay):
    return replay.table.reward[replay.sample(np.random.default_rng(0), 1000)]


def test_two_fifths_of_a_batch_come_from_the_best_episodes_and_a_new_record_empties_them():
    replay = Replay(10, best_share=0.4, skill_width=8)
    replay.add(marked(*range(8)))
    assert set(drawn(replay)) == {2, 3, 4, 5, 6, 7}

    replay.end_episode(marked(10), score=5)
    replay.end_episode(marked(11), score=5)
    replay.end_episode(marked(12), score=4)
    assert set(drawn(replay)) == {2, 3, 4, 5, 6, 7, 10, 11}
    assert np.mean(drawn(replay) >= 10) == 0.4

    replay.end_episode(marked(20), score=6)
    assert set(drawn(replay)) == {2, 3, 4, 5, 6, 7, 20}
    replay.end_episode(marked(*range(30, 39)), score=6)
    assert set(drawn(replay)) == {2, 3, 4, 5, 6, 7, 35, 36, 37, 38}


def test_a_best_share_of_zero_is_a_plain_ring():
    replay = Replay(2, best_share=0, skill_width=8)
    replay.add(marked(1, 2, 3))
    replay.end_episode(marked(9), score=1)
    assert set(drawn(replay)) == {2, 3}
