"""Some of a pool's episodes, and the program that serves them in a worker process."""

from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from abstract_play.games.catalogue import StoryFile
from abstract_play.games.episode import ActionSet, Episode, Rig
from abstract_play.games.foresight import Sight
from abstract_play.games.memory import Fact, Pruning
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
    scout: bool = False  # True adds the state and its sight, and starts no next episode


class Result(NamedTuple):
    observed: Any  # (observation, info), or a GameState
    final: Any = None  # the same for the episode that ended
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    facts: tuple[Fact, ...] = ()
    halted_probes: int = 0
    scouted: tuple[GameState, Sight] | None = None


class Shard:
    def __init__(self, story: StoryFile, actions: ActionSet, max_moves: int | None) -> None:
        self.rig, self._max_moves = Rig(story, actions), max_moves
        self._episodes: dict[int, Episode] = {}

    def run(self, job: Job) -> Result:
        if job.env not in self._episodes:
            self._episodes[job.env] = Episode(self.rig, self._max_moves)
        episode, game = self._episodes[job.env], self.rig.game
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
            if (result.terminated or result.truncated) and not job.scout:
                result = result._replace(final=episode.observe(search=not job.halt))
                episode.start(job.next_seed)
        observed = episode.observe(search=not (job.scout and episode.state.is_over))
        if job.scout:
            commands = () if episode.state.is_over else observed[1]["valid_actions"]
            result = result._replace(scouted=(episode.state, self.rig.foresight.see(episode.state.view, commands)))
        return result._replace(
            observed=observed,
            facts=tuple(self.rig.memory.take_pending()),
            halted_probes=game.halted_probes - halted_probes,
        )


def serve(connection: Connection) -> None:
    shard = Shard(*connection.recv())
    while True:
        forget, batches, jobs = connection.recv()
        if forget:
            shard.rig.memory.clear()
        for batch in batches:
            if isinstance(batch, Pruning):
                shard.rig.memory.prune(*batch)
            else:
                shard.rig.memory.commit(batch)
        connection.send([shard.run(job) for job in jobs])
