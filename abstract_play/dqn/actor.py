"""Plays one seed's games and fills its replay. NumPy only: the Q-values come from a learner."""

from typing import Any

import numpy as np

from abstract_play.dqn.replay import FIELDS, Memory, Replay, Situations, SkillPrior, Transitions, text_store
from abstract_play.dqn.settings import QSettings

_LEAST_STEPS_BETWEEN_PRUNINGS = 10_000


def epsilon(config: QSettings, env_steps: int) -> float:
    """The chance of a random command, which falls exponentially from 1."""
    assert config.epsilon_steps is not None
    return config.final_epsilon ** min(1, env_steps / config.epsilon_steps)


def choose(config: QSettings, values: np.ndarray, env_steps: int, random: np.random.Generator) -> np.ndarray:
    """An exploring choice [N] among the commands whose `values` [N, A] are above minus infinity."""
    counts = np.count_nonzero(values != -np.inf, axis=1)
    draws = random.random((2, len(values)))  # Their number does not depend on the padding.
    if config.acting == "softmax":
        totals = np.exp((values - values.max(axis=1, keepdims=True)).astype(float) / config.temperature).cumsum(axis=1)
        return np.count_nonzero(totals < draws[0][:, None] * totals[:, -1:], axis=1)
    return np.where(draws[0] < epsilon(config, env_steps), (draws[1] * counts).astype(int), values.argmax(axis=1))


class Actor:
    """One seed's games, with its memory of texts, its replay and its random numbers."""

    def __init__(self, config: QSettings, pool: Any, skills: SkillPrior) -> None:
        """`pool` is a `GamePool`, or any vector environment with its interface."""
        self.config, self.pool, self.skills = config, pool, skills
        self.random = np.random.default_rng(config.seed)
        self.memory = Memory(text_store(config))
        self.replay = Replay(config.replay_size, config.best_share, skills.size, len(config.games))
        self.env_steps = self.top_score = 0  # The second is the highest that a game shows now.
        self._so_far: list[list[Transitions]] = [[] for _ in range(config.num_envs)]  # Each open episode.

    def reset(self) -> None:
        """Starts every episode."""
        skills = np.zeros((self.config.num_envs, self.skills.size), np.float32)
        observations, info = self.pool.reset(seed=int(self.random.integers(2**31)))
        self._observe(observations, info, skills)

    def begin_step(self, values: np.ndarray) -> None:
        """Chooses by the Q-values of `situations`, and sets the games going."""
        self._chosen = choose(self.config, values, self.env_steps, self.random)
        self.pool.step_async([commands[index] for commands, index in zip(self._commands, self._chosen, strict=True)])

    def finish_step(self) -> list[dict[str, Any]]:
        """Waits for the games and stores their transitions. Returns a record of each episode that ended."""
        observations, rewards, terminated, truncated, info = self.pool.step_wait()
        before = self.situations
        taken = [self.memory.action_lists[ids][index] for ids, index in zip(before.actions, self._chosen, strict=True)]
        self._observe(observations, info, before.skill)
        self.env_steps += self.config.num_envs

        next_state, next_actions = self.situations.state.copy(), self.situations.actions.copy()
        ended = np.flatnonzero(np.logical_or(terminated, truncated)).tolist()
        for env in ended:
            # The move limit is not part of the game, so the value of the state that it cut off still counts.
            commands = () if terminated[env] else info["final_info"]["valid_actions"][env]
            next_state[env], next_actions[env] = self.memory.read(info["final_obs"][env], commands)
        step = Transitions(
            before.state, np.array(taken), next_state, next_actions, np.asarray(rewards, np.float32), before.skill
        )
        self.replay.add(step)
        for env, episode in enumerate(self._so_far):
            episode.append(step.take(env))
        episodes = [self._end_episode(env, info["final_info"], bool(terminated[env])) for env in ended]
        if self.env_steps % max(self.config.replay_size, _LEAST_STEPS_BETWEEN_PRUNINGS) < self.config.num_envs:
            self._prune_memory()
        return episodes

    def sample(self, updates: int) -> np.ndarray:
        """Replay rows [updates, B]."""
        return np.stack([self.replay.sample(self.random, self.config.batch_size) for _ in range(updates)])

    def statistics(self) -> dict[str, Any]:
        """The counts of words and texts, and of the pool's faults."""
        return {"vocabulary": len(self.memory.store.word_ids), **self.memory.store.counts, **self.pool.faults}

    def _observe(self, observations: dict[str, Any], info: dict[str, Any], skills: np.ndarray) -> None:
        self._commands = info["valid_actions"]
        texts = [{field: observations[field][env] for field in FIELDS} for env in range(self.config.num_envs)]
        states, actions = zip(*map(self.memory.read, texts, self._commands), strict=True)
        skills, expired = skills.copy(), np.asarray(info["moves"]) % self.skills.steps == 0
        skills[expired] = self.skills.draw(self.random, int(expired.sum()))
        self.situations = Situations(np.array(states, np.int32), np.array(actions, np.int32), skills)
        self.top_score = int(max(info["score"]))

    def _prune_memory(self) -> None:
        """Forgets the texts that have left the replay. Steps decide when, so a resumed run has the same ids."""
        # Copies, because steps share arrays, and each id must be replaced just once.
        self._so_far = [[Transitions(*map(np.array, step)) for step in episode] for episode in self._so_far]
        self.situations = Situations(*map(np.array, self.situations))
        held = [self.replay.table, *(step for episode in self._so_far for step in episode)]
        self.memory.prune(
            [self.situations.state, *(ids for steps in held for ids in (steps.state, steps.action, steps.next_state))],
            [self.situations.actions, *(steps.next_actions for steps in held)],
        )

    def _end_episode(self, env: int, final: dict[str, Any], terminated: bool) -> dict[str, Any]:
        score = int(final["score"][env])
        self.replay.end_episode(
            Transitions(*map(np.array, zip(*self._so_far[env], strict=True))), score, env % len(self.config.games)
        )
        self._so_far[env] = []
        return {
            "score": score,
            "game": final["game"][env],
            "moves": int(final["moves"][env]),
            "terminated": terminated,
            "halted": bool(final["halted"][env]),
            "game_seed": int(final["game_seed"][env]),
        }

    def state_dict(self) -> dict[str, Any]:
        """A snapshot between steps, of arrays and JSON values."""
        return {
            "pool": self.pool.state_dict(),
            "random": self.random.bit_generator.state,
            "memory": self.memory.state_dict(),
            "replay": self.replay.state_dict(),
            "situations": self.situations._asdict(),
            "open_episodes": [[[value.tolist() for value in step] for step in episode] for episode in self._so_far],
            "env_steps": self.env_steps,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes up a state that `state_dict` gave."""
        self._commands = self.pool.load_state_dict(state["pool"])[1]["valid_actions"]
        self.random.bit_generator.state = state["random"]
        self.memory = Memory.from_state_dict(state["memory"], self.config)
        self.replay.load_state_dict(state["replay"])
        self.situations = Situations(**state["situations"])
        self._so_far = [[Transitions(*map(np.array, step)) for step in episode] for episode in state["open_episodes"]]
        self.env_steps = state["env_steps"]
