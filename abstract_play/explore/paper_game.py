"""A game under the paper's protocol. An agent that holds only this has no handicap that the paper's lacks."""

from collections.abc import Sequence
from typing import NamedTuple

from abstract_play.games.episode import Episode, GameWithSearch


class Shown(NamedTuple):
    """What the paper's agent sees after a move."""

    text: str
    look: str
    inventory: str
    score: int
    ended: bool
    halted: bool


class PaperGame:
    """Episodes from the start of the game, with the three texts, the score and the valid commands."""

    def __init__(self, rig: GameWithSearch) -> None:
        self._episode = Episode(rig, None)

    def reset(self, game_seed: int, commands: Sequence[str]) -> Shown:
        """Starts an episode, and plays these commands. Each of them is a step."""
        self._episode.start(game_seed)
        self._episode.replay(commands)
        return self._shown()

    def step(self, command: str) -> Shown:
        """Plays a command."""
        self._episode.advance(command)
        return self._shown()

    def valid_actions(self) -> tuple[str, ...]:
        """The valid commands."""
        return self._episode.commands(self._episode.rig)

    def _shown(self) -> Shown:
        state, view = self._episode.state, self._episode.state.view
        return Shown(view.text, view.look, view.inventory, view.score, state.terminated, state.halted)
