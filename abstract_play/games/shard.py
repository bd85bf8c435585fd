"""The episodes that one process of a pool holds, and the jobs that it does on them."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from abstract_play.games.episode import ActionSet, Episode, GameWithSearch
from abstract_play.games.machine.game import Game
from abstract_play.games.machine.story import StoryFile
from abstract_play.games.state import GameState


class Job(NamedTuple):
    """Work for one environment. The parts that are set happen in this order."""

    env: int
    state: GameState | None = None  # restore this,
    game_seed: int | None = None  # or start with this seed,
    history: tuple[str, ...] = ()  # replay these commands,
    command: str | None = None  # play this one,
    halt: bool = False  # or give it up, as it kills the worker,
    next_seed: int = 0  # and if that ends the episode, start the next with this seed.
    observe: bool = True  # False asks for the state in place of an observation


class Result(NamedTuple):
    """What a job led to."""

    observed: Any  # (observation, info), or a GameState
    final: Any = None  # the same for the episode that ended
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    halted_probes: int = 0


class Shard:
    """Some of a pool's episodes. Environment `i` plays story `i` modulo their number, and shares its search."""

    def __init__(self, stories: Sequence[StoryFile], actions: ActionSet | None, max_moves: int | None) -> None:
        self._count, self._max_moves = len(stories), max_moves
        self.rig = cache(lambda game: GameWithSearch(Game(stories[game]), actions))
        self._episodes: dict[int, Episode] = {}

    def run(self, jobs: Sequence[Job]) -> list[Result]:
        """Does the jobs."""
        return list(map(self._run, jobs))

    def _run(self, job: Job) -> Result:
        rig = self.rig(job.env % self._count)
        if job.env not in self._episodes:
            self._episodes[job.env] = Episode(rig, self._max_moves)
        episode, game = self._episodes[job.env], rig.game
        halted_probes = game.halted_probes
        if job.state is not None:
            episode.restore(job.state)
        elif job.game_seed is not None:
            episode.start(job.game_seed)
        episode.replay(job.history)
        if not job.observe:
            return Result(episode.state)
        result = Result(None)
        if job.command is not None:
            reward = episode.halt() if job.halt else episode.advance(job.command)
            result = Result(None, None, reward, episode.state.terminated, episode.truncated)
            if result.terminated or result.truncated:
                result = result._replace(final=episode.observe(search=not job.halt))
                episode.start(job.next_seed)
        return result._replace(observed=episode.observe(), halted_probes=game.halted_probes - halted_probes)
