"""The paper's agent: the Q-learner, conditioned on skills and trained with the paper's losses."""

from dataclasses import replace
from typing import Any

import numpy as np

from abstract_play.dqn.agent import QLearner
from abstract_play.dqn.learner import Learner
from abstract_play.dqn.policy import Policy
from abstract_play.dqn.replay import Replay, SkillPrior, Transitions
from abstract_play.dqn.update import Model
from abstract_play.games.pool import GamePool
from abstract_play.nn.vocabulary import TextStore
from abstract_play.runs.run import Run
from abstract_play.skills.networks import SkillNetwork
from abstract_play.skills.objective import Objective
from abstract_play.skills.settings import SkillSettings


def skill_prior(config: SkillSettings) -> SkillPrior:
    """The distribution of skills that resolved settings ask for."""
    return SkillPrior(config.skill_size * (config.skills != "none"), config.skills == "discrete", config.skill_steps)


def stored_replay(config: SkillSettings, saved: dict[str, Any]) -> Replay:
    """The replay in a `SkillAgent`'s state."""
    replay = Replay(config.replay_size, config.best_share, skill_prior(config).size, len(config.games))
    replay.load_state_dict(saved["actor"]["replay"])
    return replay


class SkillAgent(QLearner):
    """The agent of the presets `paper`, `released`, `drrn` and `inv-dy`."""

    def __init__(self, config: SkillSettings, run: Run, pool: GamePool) -> None:
        super().__init__(config, run, pool, skill_prior(config))

    @staticmethod
    def model_for(config: SkillSettings) -> Model:
        """The networks and losses. Runs that differ only in their seed, budget or folder get equal models."""
        size, discrete, _ = skill_prior(config)
        sizes = config.embedding_size, config.hidden_size, config.dtype, size
        network = SkillNetwork(*sizes, encoder=config.encoder, discrete_skills=discrete)
        neutral = {
            name: getattr(SkillSettings, name) for name in config.PER_CALL | {"seed", "epsilon_steps", "init_from"}
        }
        objective, weights = Objective(replace(config, **neutral)), (*config.weights.items(),)
        optimiser = config.learning_rate or 0, config.max_gradient_norm, config.max_vocabulary
        return Model(network, Transitions, objective, weights, *optimiser, spells_actions=bool(config.inverse_bonus))

    @staticmethod
    def stored_policy(
        config: SkillSettings, saved: dict[str, Any], learner: Learner, store: TextStore
    ) -> Policy | None:
        """The policy of a saved state, whose weights are in `learner` and whose vocabulary is in `store`."""
        return Policy(learner, [store], config.num_envs, skill_prior(config))

    @staticmethod
    def stored_batch(config: SkillSettings, saved: dict[str, Any], random: np.random.Generator) -> Any:
        """A batch of transitions from a saved state."""
        replay = stored_replay(config, saved)
        return replay.table.take(replay.sample(random, config.batch_size))
