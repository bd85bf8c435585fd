"""`GamePool`: many episodes of one game, stepped in worker processes, as a Gymnasium vector environment."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from abstract_play.games.env import GameSeed, make_spaces
from abstract_play.games.episode import ActionSet
from abstract_play.games.job_pool import JobPool
from abstract_play.games.machine.emulator import check_command
from abstract_play.games.shard import Job
from abstract_play.games.state import GameState
from abstract_play.support.errors import UserError

Observations = dict[str, tuple[str, ...]]
Infos = dict[str, Any]


class GamePool(VectorEnv):
    """Many `TextGame`s. An episode that ends is reset in the same step; see `info["final_obs"]`.

    Args:
        workers: processes to start. None leaves one core to the caller, and 0 steps the games in this process.
            The episodes do not depend on it.
    """

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(
        self,
        game: str | os.PathLike[str] | None = None,
        num_envs: int = 8,
        actions: ActionSet = "fast",
        max_moves: int | None = 100,
        game_seed: GameSeed = None,
        workers: int | None = None,
    ) -> None:
        self.jobs = JobPool(game, num_envs, actions, max_moves, game_seed, workers)
        self.story, self.num_envs, self.faults = self.jobs.story, num_envs, self.jobs.faults
        self.max_score = self.jobs.rig.game.rules.max_score
        self.single_observation_space, self.single_action_space = make_spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._observed: list[Any] = []  # What each environment shows now.

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observations, Infos]:
        """Starts every episode. `seed` only decides the draws of `game_seed="random"`."""
        self._interrupt()
        super().reset(seed=seed)
        jobs = [Job(env, game_seed=self.jobs.draw_seed(self.np_random)) for env in range(self.num_envs)]
        self._observed = [result.observed for result in self.jobs.run(jobs)]
        return self._batch()

    def step_async(self, actions: Sequence[str]) -> None:
        """Starts a step, so that the caller can work until `step_wait`."""
        self._require_idle()
        if isinstance(actions, str) or len(actions) != self.num_envs:
            raise UserError(f"A step takes a list of {self.num_envs} commands, one for each environment.")
        for command in actions:
            check_command(command)
        draw = self.jobs.draw_seed
        self.jobs.start([Job(i, command=str(text), next_seed=draw(self.np_random)) for i, text in enumerate(actions)])

    def step_wait(self) -> tuple[Observations, np.ndarray, np.ndarray, np.ndarray, Infos]:
        """Waits for the step that `step_async` started, and returns what `step` would."""
        if not self.jobs.running:
            raise UserError("No step is running: call step_async() first.")
        results = self.jobs.collect()
        self._observed = [result.observed for result in results]
        observations, infos = self._batch()
        for env, result in enumerate(results):
            if result.final:
                self._add_info(infos, {"final_obs": result.final[0], "final_info": result.final[1]}, env)
        rewards, terminated, truncated = zip(*((r.reward, r.terminated, r.truncated) for r in results), strict=True)
        return observations, np.array(rewards), np.array(terminated), np.array(truncated), infos

    def step(self, actions: Sequence[str]) -> tuple[Observations, np.ndarray, np.ndarray, np.ndarray, Infos]:
        """Plays one command in each environment."""
        self.step_async(actions)
        return self.step_wait()

    def get_states(self) -> list[GameState]:
        """Each environment's present moment, for `set_states` here or `TextGame.set_state`."""
        self._require_idle()
        return [result.observed for result in self.jobs.run([Job(env, observe=False) for env in range(self.num_envs)])]

    def set_states(self, states: Sequence[GameState | None]) -> tuple[Observations, Infos]:
        """Moves each environment to a state. None leaves one where it is."""
        self._require_idle()
        chosen = {env: state for env, state in enumerate(states) if state is not None}
        game = self.jobs.rig.game
        playable = all(
            isinstance(state, GameState) and state.is_of(game) and not state.is_over for state in chosen.values()
        )
        if len(states) != self.num_envs or not playable:
            raise UserError(
                f"set_states takes {self.num_envs} entries: None, or unfinished states of {self.story.name}."
            )
        for env, result in zip(chosen, self.jobs.run([Job(*pair) for pair in chosen.items()]), strict=True):
            self._observed[env] = result.observed
        return self._batch()

    def state_dict(self) -> dict[str, Any]:
        """Everything that `load_state_dict` needs to go on exactly, as JSON values."""
        self._require_idle()
        episodes = [
            {"start": job.state.to_json() if job.state else job.game_seed, "commands": [*job.history], "shows": shown}
            for job, shown in zip(self.jobs.replays.values(), self._observed, strict=True)
        ]
        random = self.np_random.bit_generator.state
        return {"story_sha256": self.story.sha256, "episodes": episodes, "random": random} | self.jobs.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> tuple[Observations, Infos]:
        """Takes up a state that `state_dict` gave, and returns what the environments show."""
        if state["story_sha256"] != self.story.sha256 or len(state["episodes"]) != self.num_envs:
            raise UserError(f"That state is not of {self.num_envs} environments of {self.story.name}.")
        self._interrupt()
        self.np_random.bit_generator.state = state["random"]
        jobs, self._observed = [], []
        for env, episode in enumerate(state["episodes"]):
            start, (observation, info) = episode["start"], episode["shows"]
            job = Job(env, game_seed=start) if isinstance(start, int) else Job(env, GameState.from_json(start))
            jobs.append(job._replace(history=tuple(episode["commands"]), observe=False))
            self._observed.append((observation, {**info, "valid_actions": tuple(info["valid_actions"])}))
        self.jobs.run(jobs)
        self.jobs.load_state_dict(state)
        return self._batch()

    def close_extras(self, **kwargs: Any) -> None:
        """Ends the workers. Gymnasium's `close` calls this."""
        self.jobs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _interrupt(self) -> None:
        if self.closed:
            raise UserError("The pool is closed.")
        if self.jobs.running:
            self.jobs.collect()

    def _require_idle(self) -> None:
        if self.jobs.running:
            raise UserError("A step is running: call step_wait() first.")
        if self.closed or not self.jobs.replays:
            raise UserError("The pool is closed." if self.closed else "Call reset() first.")

    def _batch(self) -> tuple[Observations, Infos]:
        infos: Infos = {}
        for env, (_, info) in enumerate(self._observed):
            self._add_info(infos, info, env)
        return {key: tuple(shown[key] for shown, _ in self._observed) for key in self._observed[0][0]}, infos
