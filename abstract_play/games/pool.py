"""`GamePool`: many episodes of one game, stepped in worker processes, as a Gymnasium vector environment."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from abstract_play.games.catalogue import portable_name
from abstract_play.games.commands import typable
from abstract_play.games.env import GameSeed
from abstract_play.games.episode import ActionSet
from abstract_play.games.job_pool import Games, JobPool
from abstract_play.games.shard import Job
from abstract_play.games.spaces import make_spaces
from abstract_play.games.state import GameState
from abstract_play.games.transcript import RENDER_MODES, Transcript
from abstract_play.support.errors import UserError

Observations = dict[str, tuple[str, ...]]
Infos = dict[str, Any]


class GamePool(VectorEnv):
    """Many `TextGame`s. An episode that ends is reset in the same step; see `info["final_obs"]`.

    Args:
        game: one game, or a list. Environment `i` plays game `i` modulo their number; see `info["game"]`.
        num_envs: environments in all: by default 8, or one for each game of a list.
        workers: processes to start. None leaves one core to the caller, and 0 steps the games in this process.
            The episodes do not depend on it.
    """

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, "render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(
        self,
        game: Games = None,
        num_envs: int | None = None,
        actions: ActionSet | None = "fast",
        max_moves: int | None = 100,
        game_seed: GameSeed = None,
        workers: int | None = None,
        require_score: bool = True,
        render_mode: str | None = None,
    ) -> None:
        self.num_envs = (len(game) or 1 if isinstance(game, list | tuple) else 8) if num_envs is None else num_envs
        self.render_mode, self._transcripts = render_mode, [Transcript(render_mode) for _ in range(self.num_envs)]
        self.jobs = JobPool(game, self.num_envs, actions, max_moves, game_seed, workers, require_score)
        self._arguments = self.num_envs, actions, max_moves, game_seed, workers, require_score, render_mode
        self._games = [self.jobs.rigs[env % len(self.jobs.rigs)].game for env in range(self.num_envs)]
        self.stories, self.max_scores = [g.file for g in self._games], [g.rules.max_score for g in self._games]
        self.story, self.max_score, self.faults = self.stories[0], self.max_scores[0], self.jobs.faults
        self.single_observation_space, self.single_action_space = make_spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._observed: list[Any] = [None] * self.num_envs  # What each environment shows now.

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observations, Infos]:
        """Starts every episode. `seed` only decides the draws of `game_seed="random"`.

        Of the `options`, `reset_mask` [N] chooses the environments, and `game_seed` gives their episodes that emulator
        seed, or one from a list [N].
        """
        self._interrupt()
        options, count = options or {}, self.num_envs
        mask, seeds = np.asarray(options.get("reset_mask", [True] * count)), options.get("game_seed", 0)
        if mask.shape != (count,) or mask.dtype != bool or np.shape(seeds) not in ((), (count,)):
            raise UserError(f"reset_mask is {count} booleans, and game_seed is one seed or {count}.")
        if not mask.all():
            self._require_idle()
        settings = [self.jobs.settings[env % len(self.jobs.rigs)] for env in range(count)]
        if "game_seed" in options:
            each = seeds if np.ndim(seeds) else [seeds] * count
            settings = [replace(usual, game_seed=given) for usual, given in zip(settings, each, strict=True)]
        super().reset(seed=seed)
        chosen = np.flatnonzero(mask).tolist()
        return self._begin([Job(env, game_seed=settings[env].draw_seed(self.np_random)) for env in chosen])

    def step_async(self, actions: Sequence[str]) -> None:
        """Starts a step, so that the caller can work until `step_wait`."""
        self._require_idle()
        if isinstance(actions, str) or len(actions) != self.num_envs:
            raise UserError(f"A step takes a list of {self.num_envs} commands, one for each environment.")
        commands, draw = list(map(typable, actions)), self.jobs.draw_seed
        self.jobs.start(
            [Job(env, command=text, next_seed=draw(self.np_random, env)) for env, text in enumerate(commands)]
        )

    def step_wait(self) -> tuple[Observations, np.ndarray, np.ndarray, np.ndarray, Infos]:
        """Waits for the step that `step_async` started, and returns what `step` would."""
        if not (jobs := self.jobs.running):
            raise UserError("No step is running: call step_async() first.")
        results = self.jobs.collect()
        self._observed = [result.observed for result in results]
        observations, infos = self._batch()
        for job, result, transcript in zip(jobs, results, self._transcripts, strict=True):
            if result.final:
                self._add_info(infos, {"final_obs": result.final[0]}, job.env)
                transcript.begin(result.observed[0]["text"])
            else:
                transcript.add(job.command or "", result.observed[0]["text"])
        if "final_obs" in infos:
            finals = [result.final and result.final[1] for result in results]
            infos |= {"final_info": self._columns(finals), "_final_info": infos["_final_obs"].copy()}
        rewards, terminated, truncated = zip(*((r.reward, r.terminated, r.truncated) for r in results), strict=True)
        return observations, np.array(rewards), np.array(terminated), np.array(truncated), infos

    def step(self, actions: Sequence[str]) -> tuple[Observations, np.ndarray, np.ndarray, np.ndarray, Infos]:
        """Plays one command in each environment."""
        self.step_async(actions)
        return self.step_wait()

    def render(self) -> Any:
        """Each environment's transcript of its present episode, if `render_mode` is "ansi"."""
        return tuple(transcript.text() for transcript in self._transcripts) if self.render_mode == "ansi" else None

    def get_states(self) -> list[GameState]:
        """Each environment's present moment, for `set_states` here or `TextGame.set_state`."""
        self._require_idle()
        return [result.observed for result in self.jobs.run([Job(env, observe=False) for env in range(self.num_envs)])]

    def set_states(self, states: Sequence[GameState | None]) -> tuple[Observations, Infos]:
        """Moves each environment to a state. None leaves one where it is."""
        self._require_idle()
        chosen = {env: state for env, state in enumerate(states) if state is not None}
        if len(states) != self.num_envs or not all(
            isinstance(state, GameState) and state.is_of(self._games[env]) and not state.is_over
            for env, state in chosen.items()
        ):
            raise UserError(f"set_states takes {self.num_envs} entries: None, or unfinished states of {self._names}.")
        return self._begin([Job(*pair) for pair in chosen.items()])

    def state_dict(self) -> dict[str, Any]:
        """Everything that `load_state_dict` needs to go on exactly, as JSON values."""
        self._require_idle()
        episodes = [
            {"start": job.state.to_json() if job.state else job.game_seed, "commands": [*job.history], "shows": shown}
            for job, shown in zip(self.jobs.replays.values(), self._observed, strict=True)
        ]
        random = self.np_random.bit_generator.state
        return {"story_sha256": self._checksums, "episodes": episodes, "random": random, "faults": dict(self.faults)}

    def load_state_dict(self, state: dict[str, Any]) -> tuple[Observations, Infos]:
        """Takes up a state that `state_dict` gave, and returns what the environments show."""
        if state["story_sha256"] != self._checksums or len(state["episodes"]) != self.num_envs:
            raise UserError(f"That state is not of {self.num_envs} environments of {self._names}.")
        self._interrupt()
        self.np_random.bit_generator.state = state["random"]
        jobs, self._observed = [], []
        for env, episode in enumerate(state["episodes"]):
            start, (observation, info) = episode["start"], episode["shows"]
            job = Job(env, game_seed=start) if isinstance(start, int) else Job(env, GameState.from_json(start))
            jobs.append(job._replace(history=tuple(episode["commands"]), observe=False))
            info = {name: tuple(value) if isinstance(value, list) else value for name, value in info.items()}
            self._observed.append((observation, info))
            self._transcripts[env].begin(observation["text"])
        self.jobs.run(jobs)
        self.faults.update(state["faults"])
        return self._batch()

    def close_extras(self, **kwargs: Any) -> None:
        """Ends the workers. Gymnasium's `close` calls this."""
        self.jobs.close()

    def __reduce__(self) -> tuple:
        """For `pickle` and `copy.deepcopy`. The copy has workers of its own."""
        played = (self.state_dict(), self._transcripts) if self.jobs.replays else None
        return type(self), ([portable_name(story) for story in self.jobs.stories], *self._arguments), played

    def __setstate__(self, played: tuple) -> None:
        self.load_state_dict(played[0])
        self._transcripts = copy.deepcopy(played[1])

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

    @property
    def _names(self) -> str:
        return " and ".join(story.name for story in self.jobs.stories)

    @property
    def _checksums(self) -> str:
        return " ".join(story.sha256 for story in self.jobs.stories)

    def _begin(self, jobs: list[Job]) -> tuple[Observations, Infos]:
        for job, result in zip(jobs, self.jobs.run(jobs), strict=True):
            self._observed[job.env] = result.observed
            self._transcripts[job.env].begin(result.observed[0]["text"])
        return self._batch()

    def _batch(self) -> tuple[Observations, Infos]:
        shown, infos = zip(*self._observed, strict=True)
        return {key: tuple(texts[key] for texts in shown) for key in shown[0]}, self._columns(infos)

    def _columns(self, infos: Sequence[Mapping[str, Any] | None]) -> Infos:
        """As Gymnasium's `_add_info` would give them, but also where only some games have a score."""
        rows = {env: {**info, "game": self.stories[env].name} for env, info in enumerate(infos) if info}
        mask, columns = np.array([info is not None for info in infos]), Infos()
        for key in next(iter(rows.values())):
            kinds = {type(row[key]) for row in rows.values()}
            column = np.zeros(len(infos), kinds.pop()) if kinds in ({int}, {bool}) else np.full(len(infos), None)
            for env, row in rows.items():
                column[env] = row[key]
            columns |= {key: column, f"_{key}": mask.copy()}
        return columns
