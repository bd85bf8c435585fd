"""The `fast` action set: one command for each distinct change of the world, found by trying few of them."""

import re

from abstract_play.games.actions.memory import Memory
from abstract_play.games.actions.planner import Planner
from abstract_play.games.actions.scene import Scene, Surveyor
from abstract_play.games.actions.trial import Trial
from abstract_play.games.machine.game import Game, View

_NOT_PLAY = {"quit", "restart", "restore", "save", "script", "undo"}
_MOST_NAMED = 12


class FastSearch:
    """Finds the `fast` commands of a state. With `thorough`, it trusts nothing that it remembers."""

    def __init__(self, game: Game, memory: Memory, planner: Planner | None = None, qualify: bool = False) -> None:
        self.game, self.memory = game, memory
        self.surveyor, self.planner = Surveyor(game, memory, qualify=qualify), planner or Planner(game, memory)

    def __call__(self, view: View, thorough: bool = False) -> tuple[str, ...]:
        """The valid commands of a state. `thorough` tries every command, and trusts no memory."""
        if not view.takes_commands:
            return self._answers(view)
        scene = self.surveyor.survey(view)
        trial = self.begin_trial(view, scene)
        if thorough:
            trial.trust_nothing()
        trial.settle(self.planner.groups(view, scene))
        trial.settle(self.planner.groups_with_all(scene, trial.offered().values()))
        commands = tuple(trial.offered())
        return tuple(dict.fromkeys((*commands, *trial.idle.values()))) or ("wait",)

    def begin_trial(self, view: View, scene: Scene) -> Trial:
        """The trial that tries commands in this state."""
        return Trial(self.planner, view, scene)

    def _answers(self, view: View) -> tuple[str, ...]:
        """The game wants a key or an answer, not a command. Offers those that it tells apart, of the usual ones and
        those that it has printed in capitals.
        """
        usual = ["z", "", " ", "y", "n", "q"] if view.snapshot.wants_key else ["wait", "yes", "no", ""]
        named = (word.lower() for word in re.findall(r"\b[A-Z]+\b", view.text[-400:]))
        usual += [word for word in dict.fromkeys(named) if word not in _NOT_PLAY][:_MOST_NAMED]
        by_reply: dict[str, str] = {}
        for answer in (*usual, *"123456789"):
            by_reply.setdefault(self.game.attempt(view, answer) or "", answer)
        return tuple(by_reply.values())
