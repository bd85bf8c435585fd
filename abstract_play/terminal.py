"""A person plays in the terminal."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from abstract_play.config import Config
from abstract_play.games.env import TextGame
from abstract_play.games.settings import stories_of
from abstract_play.runs.folder import RunFolder
from abstract_play.support.errors import UserError
from abstract_play.support.printing import printable


def play(game: str | Path | None, agent: Path | None, actions: Any, game_seed: Any, encoder: Any = None) -> None:
    """Reads commands until the game or the input ends. The run in `agent`, if any, ranks the valid ones."""
    with ExitStack() as cleanup:
        policy = None
        if agent is not None:
            from abstract_play.evaluation import load_policy
            from abstract_play.runs.compile_cache import compile_cache

            folder = RunFolder(agent)
            config = Config.stored_in(folder)
            game, actions = game or stories_of(folder)[0].path, actions or config.actions
            cleanup.enter_context(compile_cache(config.compile_cache))
            policy = load_policy(agent, encoder)
        env = cleanup.enter_context(TextGame(game, actions or "fast", max_moves=None, game_seed=game_seed))
        print(f"Type a command{', or nothing for the best-ranked one' if policy else ''}. Ctrl-D leaves.")

        observation, info = env.reset()
        ended, played = False, list[str]()
        while not ended:
            commands = shown = list(info["valid_actions"])
            if policy:
                (values,) = policy.values([(observation, info)], played)
                ranking = sorted(zip(values, commands, strict=True), key=lambda pair: -pair[0])
                commands, shown = [name for _, name in ranking], [f"{name} ({value:.2f})" for value, name in ranking]
            print(printable(f"\n{observation['text'].strip()}\n\nScore {info['score']}. Valid: {', '.join(shown)}"))
            try:
                *played, (observation, _, ended, _, info) = _take_turn(env, commands[0] if policy else "")
            except EOFError:
                print()
                return
        print(printable(f"\n{observation['text'].strip()}\n\nThe game has ended, with a score of {info['score']}."))


def _take_turn(env: Any, default: str) -> tuple:
    while True:
        command = input("> ").strip()
        if not command and default:
            command = default
            print(printable(command))
        try:
            return command, env.step(command)
        except UserError as refusal:
            print(printable(str(refusal)))
