"""`Config`: the settings of the text agents, with the presets that choose between them. It does not import JAX."""

from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self

from abstract_play.explore.settings import ExploreSettings
from abstract_play.runs.agent import Agent
from abstract_play.runs.run import Run
from abstract_play.skills.extra_losses import require_functions
from abstract_play.skills.settings import SkillSettings
from abstract_play.support.errors import UserError
from abstract_play.support.workers import usable_cores

_PAPER = {
    "learning_rate": 1e-4,
    "q_weight": 1.0,
    "imitation_weight": 0.0,
    "skills": "continuous",
    "acting": "epsilon",
    "q_error": "squared",
    "normalise": "features",
    "pairs": "across",
    "inverse_weight": 1.0,
    "recovery_weight": 1.0,
    "forward_weight": 1.0,
    "inverse_bonus": 0.0,
}
_RELEASED = _PAPER | {
    "acting": "softmax",
    "q_error": "huber",
    "normalise": "rows",
    "pairs": "within",
    "recovery_weight": 0.0,
    "forward_weight": 0.0,
}
_DRRN = _RELEASED | {"skills": "none", "inverse_weight": 0.0}
_INV_DY = _DRRN | {"inverse_weight": 1.0, "recovery_weight": 1.0, "inverse_bonus": 1.0}
_EXPLORE = _DRRN | {
    "actions": "extended",
    "max_moves": 2000,
    "learning_rate": 2e-3,
    "q_weight": 0.0,
    "imitation_weight": 1.0,
    "restore": True,
}
_PAPER_PROTOCOL = {"actions": "fast", "max_moves": 100, "game_seed": None, "restore": None}
PRESETS = {"paper": _PAPER, "released": _RELEASED, "drrn": _DRRN, "inv-dy": _INV_DY, "explore": _EXPLORE}
# Sweeps name their folders in this order, so it must last. New settings come after these.
_ORDER = """actions num_envs max_moves game_seed restore embedding_size hidden_size max_words max_vocabulary skills
skill_size skill_steps skill_objective trajectory q_weight informativeness_weight distinguishability_weight
inverse_weight recovery_weight forward_weight infonce_weight diayn_weight imitation_weight q_error redundancy normalise
pairs likelihood acting final_epsilon epsilon_steps temperature learning_rate max_gradient_norm discount batch_size
replay_size best_share updates_per_dispatch dtype evaluate_every log_every"""


@dataclass(frozen=True)
class Config(ExploreSettings, SkillSettings):
    """Train an agent on a text game. A setting left at None takes its value from the preset."""

    preset: Literal["paper", "released", "drrn", "inv-dy", "explore"] = "paper"
    """paper: as the paper states it. released: the defaults of the authors' code. drrn: the Q loss alone.
    inv-dy: drrn with inverse dynamics as a loss and as a bonus.
    explore: Go-Explore and behaviour cloning, for the highest scores."""

    AGENT = "skills"
    PER_CALL: ClassVar = SkillSettings.PER_CALL
    RANGES: ClassVar = SkillSettings.RANGES

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.explores and self.replay_size - round(self.replay_size * self.best_share) < self.batch_size:
            raise UserError("replay_size is too small: outside its best_share it must hold at least batch_size")

    @property
    def explores(self) -> bool:
        """Whether the preset is Go-Explore, and not the Q-learner."""
        return self.preset == "explore"

    def agent_class(self) -> Any:
        """The preset's subclass of `dqn.agent.TextAgent`. This imports JAX."""
        from abstract_play.explore.agent import GoExplore
        from abstract_play.skills.agent import SkillAgent

        return GoExplore if self.explores else SkillAgent

    def agent(self, run: Run) -> Agent:
        """Starts the games' workers, which get ready while JAX loads, and builds the agent on them."""
        from abstract_play.explore.rollout_pool import RolloutPool  # Numba would triple the time of --help.
        from abstract_play.games.machine.first_use import compiling_elsewhere
        from abstract_play.games.pool import GamePool

        with compiling_elsewhere(own_cores=1) as must_wait:
            if must_wait:
                self.agent_class().compile_ahead(self)
        cores, workers = usable_cores(), self.workers
        if workers is None:  # An explorer's own process is idle while the games step.
            workers = cores * (cores > 1) if self.explores else max(1, (cores - 1) // run.siblings)
        if self.explores:
            pool: Any = RolloutPool(self, workers)
        else:
            pool = GamePool(self.game, self.num_envs, workers=workers, **self.rules())
        return self.agent_class()(self, run, pool)

    def lockstep(self) -> Hashable | None:
        """With the padded kernel, the Q-learner's seeds share one update under `vmap`."""
        return self.agent_class().lockstep(self)

    @property
    def stacks_seeds(self) -> bool:
        """The Q-learner does, and Go-Explore does not."""
        return not self.explores

    def defaults(self) -> dict[str, Any]:
        """The preset's values, among the other defaults."""
        preset: dict[str, Any] = PRESETS[self.preset] | (_PAPER_PROTOCOL if self.protocol else {})
        has_skills = (self.skills or preset["skills"]) != "none"
        return super().defaults() | preset | self.skill_weights(has_skills)

    def given(self) -> dict[str, Any]:
        """The settings that differ from the preset. An epsilon that falls over the whole budget does not."""
        return {
            name: value for name, value in super().given().items() if (name, value) != ("epsilon_steps", self.steps)
        }

    def resolved(self) -> Self:
        """This configuration with the preset's values filled in."""
        read = {"preset", *(field.name for field in fields(ExploreSettings if self.explores else SkillSettings))}
        if unread := super().given().keys() - read:
            raise UserError(f"{min(unread)} has no effect with the {self.preset} preset")
        if self.protocol and (fixed := super().given().keys() & _PAPER_PROTOCOL.keys()):
            raise UserError(f"The paper's protocol fixes {min(fixed)}. Leave it out.")
        if self.explores and len(self.games) > 1:
            raise UserError(
                "explore learns one trajectory by heart, so it takes one game. Sweep over the games instead."
            )
        if not (config := super().resolved()).weights:
            raise UserError("every loss has weight 0, so there is nothing to learn")
        if config.inverse_bonus and not config.inverse_weight:
            raise UserError("inverse_bonus needs the inverse loss: set inverse_weight above 0, or inverse_bonus to 0")
        return config

    def completed(self, stored: Self | None) -> Self:
        """Also fixes epsilon's schedule, at the budget with which the run began."""
        for name in ("extra_losses", "intrinsic_rewards"):
            require_functions(getattr(self, name), name)
        config = super().completed(stored)
        usual = stored.epsilon_steps if stored else None if self.explores else config.steps
        return replace(config, epsilon_steps=self.epsilon_steps or usual)

    def variant(self) -> dict[str, Any]:
        """The preset, then the given settings that change the experiment, then the user's functions."""
        given = super().variant()
        rewards = {f"reward:{label}": weight for label, weight in given.pop("intrinsic_rewards", {}).items()}
        losses = given.pop("extra_losses", {}) | rewards
        del given["agent"]
        return (
            {"preset": self.preset} | {name: given[name] for name in _ORDER.split() if name in given} | given | losses
        )
