"""Episodes as a person would read them."""

import re
from collections.abc import Sequence
from typing import Any

from abstract_play.games.episode import Episode, GameWithSearch
from abstract_play.games.machine.story import StoryFile
from abstract_play.support.printing import printable


def transcript_of(story: StoryFile, episodes: Sequence[dict[str, Any]]) -> str:
    """The text of episodes that `evaluate` returned, from playing their commands again."""
    game, parts = Episode(GameWithSearch(story, "fast"), None), []
    for number, episode in enumerate(episodes, start=1):
        game.start(episode["game_seed"])
        facts = f"score {episode['score']} in {len(episode['commands'])} moves, emulator seed {episode['game_seed']}"
        parts += [f"===== {story.name}, episode {number}: {facts} =====", readable(game.state.view.text)]
        for command in episode["commands"]:
            reward = game.advance(command)
            parts.append(f"> {command}\n{readable(game.state.view.text)}")
            parts += [f"[{reward:+.0f}, for a score of {game.state.view.score}]"] * bool(reward)
    return printable("\n\n".join(parts) + "\n")


def readable(reply: str) -> str:
    """Without the prompt that Jericho leaves at the start, or at the end with the status line of an unknown story."""
    return re.sub(r"\A>|\n>( {20}.*)?\Z", "", reply.strip()).strip()
