"""Episodes as a person would read them."""

from collections.abc import Sequence
from typing import Any

from abstract_play.games.machine.emulator import HALTED_TEXT
from abstract_play.games.machine.game import Game
from abstract_play.games.machine.story import StoryFile
from abstract_play.support.errors import UserError
from abstract_play.support.printing import printable

RENDER_MODES = ["ansi", "human"]


class Transcript:
    """The text of an environment's present episode, which is kept only under a `render_mode`."""

    def __init__(self, render_mode: str | None) -> None:
        if render_mode not in (None, *RENDER_MODES):
            raise UserError(f"render_mode is one of {', '.join(RENDER_MODES)} or None, not {render_mode!r}.")
        self._mode, self._parts = render_mode, list[str]()

    def begin(self, text: str) -> None:
        """Starts afresh, with the text of a first or restored state."""
        self._parts = []
        self._note(text.strip())

    def add(self, command: str, reply: str) -> None:
        """Adds a move. The mode "human" prints it."""
        self._note(f"> {command}\n{reply.strip()}")

    def text(self) -> str | None:
        """All of it so far, in the mode "ansi"."""
        return "".join(self._parts) if self._mode == "ansi" else None

    def _note(self, text: str) -> None:
        if self._mode == "ansi":
            self._parts.append(printable(text) + "\n\n")
        elif self._mode == "human":
            print(printable(text), end="\n\n")


def transcript_of(story: StoryFile, episodes: Sequence[dict[str, Any]]) -> str:
    """The text of episodes that `evaluate` returned, from playing their commands again."""
    game, parts = Game(story), []
    for number, episode in enumerate(episodes, start=1):
        turn = game.start(episode["game_seed"])
        facts = f"score {episode['score']} in {len(episode['commands'])} moves, emulator seed {episode['game_seed']}"
        parts += [f"===== {story.name}, episode {number}: {facts} =====", turn.text.strip()]
        for command in episode["commands"]:
            score, turn = turn.score, game.play(turn, command, episode["game_seed"]) or turn._replace(text=HALTED_TEXT)
            parts.append(f"> {command}\n{turn.text.strip()}")
            parts += [f"[{turn.score - score:+}, for a score of {turn.score}]"] * (turn.score != score)
    return printable("\n\n".join(parts) + "\n")
