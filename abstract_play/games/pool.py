"""`GamePool`: many episodes of one game, stepped in worker processes, as a Gymnasium vector environment."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from abstract_play.children import usable_cores
from abstract_play.errors import UserError
from abstract_play.games.emulator import check_command
from abstract_play.games.env import EpisodeSettings, GameSeed, make_spaces
from abstract_play.games.episode import ActionSet
from abstract_play.games.memory import Fact
from abstract_play.games.shard import Job, Result, Shard
from abstract_play.games.state import GameState
from abstract_play.games.vetting import playable_story
from abstract_play.games.worker import Worker

Observations = dict[str, tuple[str, ...]]
Infos = dict[str, Any]


class GamePool(VectorEnv):
    """Takes `TextGame`'s settings. An episode that ends is reset in the same step; see `info["final_obs"]`.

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
        self._workers: list[Worker] = []
        if num_envs < 1 or (workers or 0) < 0:
            raise UserError(f"num_envs is at least 1 and workers at least 0, not {num_envs} and {workers}.")
        self.story, self.num_envs = playable_story(game), num_envs
        self._shard_settings = self.story, actions, max_moves
        # This checks the settings before any worker starts, and holds the memory that the workers copy.
        self._local = Shard(*self._shard_settings)
        self._memory, self.max_score = self._local.rig.memory, self._local.rig.game.rules.max_score
        self._settings = EpisodeSettings(max_moves, game_seed, self._local.rig.game.default_seed)
        count = min(num_envs, max(1, usable_cores() - 1) if workers is None else workers)
        self._workers = [Worker(self._shard_settings, []) for _ in range(count)]
        self.single_observation_space, self.single_action_space = make_spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.faults = {"halted_episodes": 0, "halted_probes": 0, "replaced_workers": 0}
        # For each environment: the job that rebuilds its episode, and what it shows now.
        self._replays: list[Job] = []
        self._observed: list[Any] = []
        self._running: list[Job] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observations, Infos]:
        """Starts every episode. `seed` only decides the draws of `game_seed="random"`."""
        if self._running:
            self._collect()
        super().reset(seed=seed)
        self._replays = [Job(i, game_seed=self._settings.draw_seed(self.np_random)) for i in range(self.num_envs)]
        self._dispatch(self._replays)
        self._observed = [result.observed for result in self._collect()]
        return self._batch()

    def step_async(self, actions: Sequence[str]) -> None:
        """Starts a step, so that the caller can work until `step_wait`."""
        self._require_idle()
        if isinstance(actions, str) or len(actions) != self.num_envs:
            raise UserError(f"A step takes a list of {self.num_envs} commands, one for each environment.")
        for command in actions:
            check_command(command)
        draw = self._settings.draw_seed
        self._dispatch([Job(i, command=str(text), next_seed=draw(self.np_random)) for i, text in enumerate(actions)])

    def step_wait(self) -> tuple[Observations, np.ndarray, np.ndarray, np.ndarray, Infos]:
        if not self._running:
            raise UserError("No step is running: call step_async() first.")
        jobs = self._running
        results = self._collect()
        self._observed = [result.observed for result in results]
        observations, infos = self._batch()
        for job, result in zip(jobs, results, strict=True):
            replay = self._replays[job.env]
            if result.final is None:
                self._replays[job.env] = replay._replace(history=(*replay.history, job.command or ""))
            else:
                self._replays[job.env] = Job(job.env, game_seed=job.next_seed)
                self.faults["halted_episodes"] += result.final[1]["halted"]
                self._add_info(infos, {"final_obs": result.final[0], "final_info": result.final[1]}, job.env)
        rewards, terminated, truncated = zip(*((r.reward, r.terminated, r.truncated) for r in results), strict=True)
        return observations, np.array(rewards), np.array(terminated), np.array(truncated), infos

    def step(self, actions: Sequence[str]) -> tuple[Observations, np.ndarray, np.ndarray, np.ndarray, Infos]:
        self.step_async(actions)
        return self.step_wait()

    def get_states(self) -> list[GameState]:
        """Each environment's present moment, for `set_states` here or `TextGame.set_state`."""
        self._require_idle()
        self._dispatch([Job(index, observe=False) for index in range(self.num_envs)])
        return [result.observed for result in self._collect()]

    def set_states(self, states: Sequence[GameState | None]) -> tuple[Observations, Infos]:
        """Moves each environment to a state. None leaves one where it is."""
        self._require_idle()
        chosen = {index: state for index, state in enumerate(states) if state is not None}
        playable = all(
            isinstance(state, GameState) and state.is_of(self._local.rig.game) and not state.is_over
            for state in chosen.values()
        )
        if len(states) != self.num_envs or not playable:
            raise UserError(
                f"set_states takes {self.num_envs} entries: None, or unfinished states of {self.story.name}."
            )
        self._dispatch(jobs := [Job(index, state=state) for index, state in chosen.items()])
        for job, result in zip(jobs, self._collect(), strict=True):
            self._replays[job.env], self._observed[job.env] = job, result.observed
        return self._batch()

    def state_dict(self) -> dict[str, Any]:
        """Everything that `load_state_dict` needs to go on exactly, as JSON values."""
        self._require_idle()
        episodes = [
            {
                "start": job.state.to_json() if job.state else job.game_seed,
                "commands": list(job.history),
                "shows": shown,
            }
            for job, shown in zip(self._replays, self._observed, strict=True)
        ]
        return {
            "story_sha256": self.story.sha256,
            "episodes": episodes,
            "memory": self._memory.as_facts(),
            "random": self.np_random.bit_generator.state,
            "faults": dict(self.faults),
        }

    def load_state_dict(self, state: dict[str, Any]) -> tuple[Observations, Infos]:
        if state["story_sha256"] != self.story.sha256 or len(state["episodes"]) != self.num_envs:
            raise UserError(f"That state is not of {self.num_envs} environments of {self.story.name}.")
        if self._running:
            self._collect()
        self._replace_memory(state["memory"])
        self.np_random.bit_generator.state = state["random"]
        self._replays, self._observed = [], []
        for index, episode in enumerate(state["episodes"]):
            start, (observation, info) = episode["start"], episode["shows"]
            job = Job(index, game_seed=start) if isinstance(start, int) else Job(index, GameState.from_json(start))
            self._replays.append(job._replace(history=tuple(episode["commands"])))
            self._observed.append((observation, {**info, "valid_actions": tuple(info["valid_actions"])}))
        self._dispatch([job._replace(observe=False) for job in self._replays])
        self._collect()
        self.faults = dict(state["faults"])
        return self._batch()

    def close_extras(self, **kwargs: Any) -> None:
        for worker in self._workers:
            worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _replace_memory(self, facts: list[Fact]) -> None:
        self._memory.clear()
        self._memory.commit(facts)
        for worker in self._workers:
            worker.replace_memory(facts)

    def _share(self, facts: list[Fact]) -> None:
        self._memory.commit(facts)
        for worker in self._workers:
            worker.share(facts)

    def _require_idle(self) -> None:
        if self._running or not self._replays:
            raise UserError("A step is running: call step_wait() first." if self._running else "Call reset() first.")

    def _batch(self) -> tuple[Observations, Infos]:
        infos: Infos = {}
        for index, (_, info) in enumerate(self._observed):
            self._add_info(infos, info, index)
        return {key: tuple(shown[key] for shown, _ in self._observed) for key in self._observed[0][0]}, infos

    def _share_of(self, number: int, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if job.env % len(self._workers) == number]

    def _dispatch(self, jobs: list[Job]) -> None:
        if self.closed:
            raise UserError("The pool is closed.")
        self._running = jobs
        for number, worker in enumerate(self._workers):
            worker.send(self._share_of(number, jobs))

    def _collect(self) -> list[Result]:
        jobs, self._running = self._running, []
        try:
            results = {} if self._workers else {job.env: self._local.run(job) for job in jobs}
            for number, worker in enumerate(self._workers):
                share = self._share_of(number, jobs)
                replies = worker.receive()
                replies = self._recover(number, share) if replies is None else replies
                results |= {job.env: reply for job, reply in zip(share, replies, strict=True)}
        except BaseException:
            # After an interrupt, a late reply would pass for the next step's. Only a reset can go on from here.
            self._replays = []
            self._memory.take_pending()
            self.close_extras()
            raise
        ordered = [results[job.env] for job in jobs]
        self.faults["halted_probes"] += sum(result.halted_probes for result in ordered)
        if facts := [fact for result in ordered for fact in result.facts]:
            self._share(facts)
        return ordered

    def _recover(self, number: int, share: list[Job]) -> list[Result]:
        """Replaces a worker and repeats its jobs, so that a kill from outside changes nothing.

        A command that takes the new worker down too is the cause, and only its episode is given up.
        """
        jobs = {replay.env: replay._replace(observe=False) for replay in self._share_of(number, self._replays)}
        for job in share:
            replay, starts = jobs[job.env], job.state is not None or job.game_seed is not None
            jobs[job.env] = (
                job if starts else job._replace(state=replay.state, game_seed=replay.game_seed, history=replay.history)
            )
        while True:
            self._workers[number].close()
            worker = self._workers[number] = Worker(self._shard_settings, self._memory.as_facts())
            self.faults["replaced_workers"] += 1
            results = {}
            for index, job in jobs.items():
                worker.send([job])
                if (replies := worker.receive()) is None:
                    break
                results[index] = replies[0]
            else:
                return [results[job.env] for job in share]
            if job.halt or job.command is None:
                worker.close()
                raise UserError(f"A worker for {self.story.name} fails each time it starts; see the messages above.")
            jobs[index] = job._replace(halt=True)
