"""Spreads jobs on many episodes over worker processes."""

import os
from collections.abc import Sequence
from typing import Any

from numpy.random import Generator

from abstract_play.games import episode
from abstract_play.games.env import EpisodeSettings, GameSeed
from abstract_play.games.episode import ActionSet
from abstract_play.games.shard import Job, Result, Shard
from abstract_play.games.startup_check import playable_story
from abstract_play.support.errors import UserError
from abstract_play.support.workers import WorkerPool, usable_cores

Games = str | os.PathLike[str] | Sequence[str | os.PathLike[str] | None] | None


class JobPool:
    """Takes `GamePool`'s settings, for a caller that says where each environment goes next.

    Results do not depend on the number of workers, or on whether one is killed and replaced.
    """

    def __init__(
        self,
        game: Games,
        num_envs: int,
        actions: ActionSet | None,
        max_moves: int | None,
        game_seed: GameSeed = None,
        workers: int | None = None,
        require_score: bool = True,
    ) -> None:
        if num_envs < 1 or (workers or 0) < 0:
            raise UserError(f"num_envs is at least 1 and workers at least 0, not {num_envs} and {workers}.")
        games: list[Any] = list(game) if isinstance(game, list | tuple) else [game]
        if not 0 < len(games) <= num_envs:
            raise UserError(f"A pool of {num_envs} environments takes 1 to {num_envs} games, not {len(games)}.")
        self.stories = [playable_story(name) for name in games]
        self._local = Shard(self.stories, actions, max_moves)
        # This checks the settings before any worker starts.
        self.rigs = [self._local.rig(number) for number in range(len(games))]
        for rig in self.rigs if require_score else ():
            episode.require_score(rig.game)
        self.settings = [EpisodeSettings(max_moves, game_seed, rig.game.default_seed) for rig in self.rigs]
        count = min(num_envs, max(1, usable_cores() - 1) if workers is None else workers)
        self.workers = WorkerPool(Shard, [(self.stories, actions, max_moves)] * count)
        self.faults = {"halted_episodes": 0, "halted_probes": 0, "replaced_workers": 0}
        self.replays: dict[int, Job] = {}  # For each environment, the job that rebuilds its episode.
        self.running: list[Job] | None = None

    def draw_seed(self, random: Generator, env: int = 0) -> int:
        """The emulator's seed for an environment's next episode."""
        return self.settings[env % len(self.rigs)].draw_seed(random)

    def start(self, jobs: list[Job]) -> None:
        """Starts at most one job for each environment."""
        self.running = jobs
        self.workers.send(Shard.run, [(self._share(number, jobs),) for number in range(len(self.workers))])

    def collect(self) -> list[Result]:
        """Waits for the results of the jobs that were started."""
        jobs, self.running = self.running or [], None
        try:
            replies = self.workers.receive(lambda number: self._recover(number, jobs), max(1, len(jobs)))
            shares = list(map(iter, replies or [self._local.run(jobs)]))
        except BaseException:
            # After an interrupt, a late reply would pass for the next step's. Only new episodes can go on from here.
            self.replays.clear()
            self.workers.close()
            raise
        results = [next(shares[job.env % len(shares)]) for job in jobs]
        for job, result in zip(jobs, results, strict=True):
            self.replays[job.env] = self._replay_after(job, result)
            self.faults["halted_episodes"] += bool(result.final and result.final[1]["halted"])
            self.faults["halted_probes"] += result.halted_probes
        return results

    def run(self, jobs: list[Job]) -> list[Result]:
        """Starts the jobs, and waits for them."""
        self.start(jobs)
        return self.collect()

    def close(self) -> None:
        """Ends the workers."""
        self.workers.close()

    def _share(self, number: int, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if job.env % len(self.workers) == number]

    def _standalone(self, job: Job) -> Job:
        """The same job, for a worker that does not hold its episode."""
        if job.state is not None or job.game_seed is not None:
            return job
        replay = self.replays[job.env]
        return job._replace(state=replay.state, game_seed=replay.game_seed, history=replay.history)

    def _replay_after(self, job: Job, result: Result) -> Job:
        if result.final:
            return Job(job.env, game_seed=job.next_seed)
        job = self._standalone(job)
        return Job(job.env, job.state, job.game_seed, job.history + (() if job.command is None else (job.command,)))

    def _recover(self, number: int, started: list[Job]) -> list[Result]:
        """Replaces a worker and repeats its jobs. A command that kills the new one too costs only its episode."""
        share = self._share(number, started)
        jobs = {job.env: job._replace(observe=False) for job in self._share(number, list(self.replays.values()))}
        jobs |= {job.env: self._standalone(job) for job in share}
        while True:
            call, results = self.workers.replace(number), {}
            self.faults["replaced_workers"] += 1
            for env, job in jobs.items():
                if (replies := call(Shard.run, [job])) is None:
                    break
                results[env] = replies[0]
            else:
                return [results[job.env] for job in share]
            if job.halt or job.command is None:
                name = self.stories[env % len(self.rigs)].name
                raise UserError(f"A worker for {name} fails each time it starts; see the messages above.")
            jobs[env] = job._replace(halt=True)
