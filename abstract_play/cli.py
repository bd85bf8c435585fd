"""The command line. It parses and dispatches. JAX and Matplotlib are imported only by the commands that need them."""

import json as json_format
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from abstract_play import __version__
from abstract_play.config import Config
from abstract_play.dqn.settings import NetworkSettings, QSettings
from abstract_play.explore.settings import ExploreSettings
from abstract_play.games.catalogue import BUNDLED, SUITE, find_story, stored_path
from abstract_play.games.settings import GameSettings
from abstract_play.runs.settings import Settings
from abstract_play.runs.training import train
from abstract_play.skills.settings import RewardSettings, SkillSettings
from abstract_play.support.errors import UserError, one_line
from abstract_play.support.flags import grouped_command
from abstract_play.support.printing import prepare_program, printable, say
from abstract_play.support.user_code import defined_at

_GAME = Annotated[tyro.conf.Positional[str | None], tyro.conf.arg(metavar="GAME")]
_GAMES = "A suite name such as zork1, or a story file. Without one, the bundled game. Several share one agent."
_ENCODERS = """What reads texts: gru, transformer, the name or folder of a sentence-transformers model, which stays
frozen, or FILE.py:NAME for a Flax module or a frozen function of your own."""


def _encoder(typed: str | None) -> Any:
    return defined_at(typed) if typed and ".py:" in typed.lower() else typed


def _functions(explanation: str) -> tuple[Any, Any]:
    flag = tyro.conf.arg(metavar="[FILE.py:FUNCTION WEIGHT ...]", help=explanation)
    return Annotated[dict[str, float], flag], field(default_factory=dict)


def _train(encoder: str, **settings: Any) -> str:
    """Train an agent on a text game, or resume a run. A setting left at None takes its value from the preset.

    A new run takes 800,000 steps by default, or 20,000 on the bundled game.
    """
    for name in ("extra_losses", "intrinsic_rewards"):
        settings[name] = {defined_at(place): weight for place, weight in settings[name].items()}
    result = train(Config(encoder=_encoder(encoder), **settings))
    return "\n".join(map(_describe, result.get("runs", [result])))


_Train = grouped_command(
    _train,
    {Config: "agent", Settings: "running", GameSettings: "games", NetworkSettings: "network"}
    | {QSettings: "dqn", SkillSettings: "skill", RewardSettings: "reward", ExploreSettings: "explore"},
    game=(Annotated[tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="GAME ...", help=_GAMES)], ()),
    encoder=(Annotated[str, tyro.conf.arg(metavar="NAME", help=_ENCODERS)], "gru"),
    init_from=(Path | None, None),
    extra_losses=_functions("Losses of your own, each with its weight, as in: losses.py:smoothness 0.1."),
    intrinsic_rewards=_functions("Bonuses of your own, each with its weight, as in: bonuses.py:surprise 0.1."),
)


@dataclass(frozen=True)
class _Evaluate:
    """Play greedy episodes with a run's latest checkpoint."""

    folder: Annotated[tyro.conf.Positional[Path], tyro.conf.arg(metavar="DIR")]
    """The run folder, or a folder of seeds."""
    episodes: int = 10
    """Episodes to play. Each draws its own skills."""
    game_seed: int | Literal["random"] | None = None
    """The emulator's seed: by default the run's; random gives each episode its own."""
    json: bool = False
    """Print the mean and each episode's seed, commands and score as JSON."""
    transcript: Path | None = None
    """Write the episodes' commands and text to this file."""
    game: str | None = None
    """Play this game, which the run need never have seen. By default the run's own, or each of them."""
    encoder: str | None = None
    """FILE.py:NAME, for a run that was trained with an encoder of your own; or the new place of its model."""

    def run(self) -> str:
        from abstract_play.evaluation import evaluate

        result = evaluate(
            self.folder, self.episodes, self.game_seed, self.transcript, self.game, _encoder(self.encoder)
        )
        lines = map(_describe_evaluation, result.get("runs", [result]))
        return json_format.dumps(result) if self.json else "\n".join(lines)


@dataclass(frozen=True)
class _Play:
    """Play a game yourself, and see its valid commands and an agent's ranking of them."""

    game: _GAME = None
    """A suite name or the path of a story file. Without one, the agent's game, or else the bundled game."""
    agent: Path | None = None
    """A run folder. Its agent ranks the commands, and an empty line takes its choice."""
    actions: Literal["fast", "extended", "jericho"] | None = None
    """How valid commands are found: by default as in the agent's run, or else fast."""
    game_seed: int | Literal["random"] | None = None
    """The emulator's seed: by default the game's fixed one."""
    encoder: str | None = None
    """FILE.py:NAME, for an agent that was trained with an encoder of your own."""

    def run(self) -> None:
        from abstract_play.terminal import play

        play(self.game, self.agent, self.actions, self.game_seed, _encoder(self.encoder))


@dataclass(frozen=True)
class _Games:
    """List the games, and download any that are named."""

    names: Annotated[tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="GAME")] = ()
    """Suite games to download and check."""
    download: bool = False
    """Download and check the whole suite."""

    def run(self) -> None:
        for name in self.names or (BUNDLED, *SUITE):
            if self.names or self.download or name == BUNDLED:
                story = find_story(name)
                print(printable(f"{story.name:<14} {'bundled' if story.name == BUNDLED else story.path}"))
            else:
                print(printable(f"{name:<14} {stored_path(name) or 'downloaded on first use'}"))


@dataclass(frozen=True)
class _Report:
    """Print tables of runs' scores, and write them with learning curves to a folder."""

    runs: Annotated[tyro.conf.Positional[tuple[Path, ...]], tyro.conf.arg(metavar="DIR")]
    """Run folders, folders with runs anywhere below them, or a report's results.jsonl."""
    out: Path = Path("report")
    """The folder for Markdown, LaTeX, CSV, plots and results.jsonl. An earlier report there is replaced."""
    paper: tuple[str, ...] = ()
    """Add these of the paper's experiments, with every cell: table2, table3, table4, table5 or figure3."""
    names: dict[str, str] = field(default_factory=dict)
    """Labels for legends and columns, each after its variant, as in: "paper skills=none" "No skills"."""

    def run(self) -> None:
        from abstract_play.studies.report import report

        print(printable(report(self.runs, self.out, self.paper, self.names)))
        say(f"Wrote {self.out / 'report.md'}, with LaTeX, CSV and plots beside it.")


@dataclass(frozen=True)
class _Hints:
    """Train agents with language hints on Montezuma's Revenge: see `abstract-play hints --help`."""


COMMANDS = {"train": _Train, "evaluate": _Evaluate, "play": _Play, "games": _Games, "report": _Report, "hints": _Hints}


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the command in `arguments`, or else in `sys.argv`."""
    words, commands, program = list(sys.argv[1:] if arguments is None else arguments), COMMANDS, "abstract-play"
    description = "Train agents on language games. --version prints the version."
    prepare_program()
    if words == ["--version"]:
        return print(f"abstract-play {__version__}")
    if words[:1] == ["hints"]:
        from abstract_play.hints import commands as hints

        words, commands, program, description = words[1:], hints.COMMANDS, "abstract-play hints", str(hints.__doc__)
    try:
        command = tyro.extras.subcommand_cli_from_dict(
            commands, prog=program, description=description, args=words or ["--help"]
        )
        if text := command.run():
            print(printable(text))
    except (UserError, OSError, MemoryError) as error:
        say(f"abstract-play: {one_line(error)}")
        sys.exit(1)
    except KeyboardInterrupt:
        if words[0] in ("train", "ssi"):
            say("Stopped. The same command resumes from the latest checkpoint.")
        sys.exit(130)


def _describe(summary: dict[str, Any]) -> str:
    if "env_steps" not in summary:
        return f"{summary['out']}: not started in the time allowed."
    line = f"{summary['out']}: {summary['env_steps']:,} of {summary['steps']:,} steps in {summary['seconds']:.0f} s."
    if summary["episodes"]:
        line += f" Mean of the last {min(summary['episodes'], 100)} episodes {summary['score_last100']:.1f}."
    line += f" Best score {summary['score_max']}."
    if summary["score_greedy"] is not None:
        limit = f" (at most {summary['move_limit']} moves{_returns(summary)})" if "move_limit" in summary else ""
        line += f" Greedy score {summary['score_greedy']}{limit}."
    for game, scores in summary.get("games", {}).items():
        mean = "no episode" if scores["score_last100"] is None else f"mean {scores['score_last100']:.1f}"
        line += f" {game}: {mean}" + f", greedy {scores['score_greedy']}" * (scores["score_greedy"] is not None) + "."
    if summary["texts_cut"] or summary["unknown_words"]:
        line += (
            f" Of {summary['texts_read']:,} texts, {summary['texts_cut']:,} were cut to --max-words;"
            f" {summary['unknown_words']:,} words fell outside --max-vocabulary."
        )
    return line


def _describe_evaluation(result: dict[str, Any]) -> str:
    if "error" in result:
        return result["error"]
    seed = "random emulator seeds" if result["game_seed"] == "random" else f"emulator seed {result['game_seed']}"
    protocol = f"{result['actions']} actions, at most {result['max_moves']} moves, {seed}{_returns(result)}"
    protocol += f", trained only on {result['trained_on']}" if "trained_on" in result else ""
    scores = " ".join(str(episode["score"]) for episode in result["episodes"])
    name = f"{result['out']}, {result['game']}" if "out" in result else result["game"]
    return f"{name}: mean greedy score {result['mean']:.1f} ({protocol}). Episodes: {scores}"


def _returns(result: dict[str, Any]) -> str:
    return f", trained {'with' if result['restore'] else 'without'} state restore" if "restore" in result else ""
