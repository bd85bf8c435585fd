"""The command line. It parses and dispatches, and imports the rest only when needed, so that --help is instant."""

import io
import json as json_format
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from abstract_play import __version__
from abstract_play.errors import UserError, one_line
from abstract_play.hints.config import Training
from abstract_play.printing import escape_unencodable_output, printable, say
from abstract_play.skills.config import Config


@dataclass(frozen=True)
class Train(Config):
    """Train the skill agent, or resume a run. A setting left at None takes its value from the preset."""

    game: Annotated[tyro.conf.Positional[str | None], tyro.conf.arg(metavar="GAME")] = None
    """A suite name such as zork1, or the path of a story file. Without one, the bundled game."""

    extra_losses: Annotated[dict[str, float], tyro.conf.arg(metavar="[FILE.py:FUNCTION WEIGHT ...]")] = field(
        default_factory=dict
    )
    """Losses of your own, each with its weight, as in: losses.py:smoothness 0.1."""

    def __post_init__(self) -> None:
        """`run` checks the settings, once it has the functions."""

    def run(self) -> None:
        from abstract_play.skills.extra_losses import function_at
        from abstract_play.skills.train import train

        losses = {function_at(place): weight for place, weight in self.extra_losses.items()}
        settings: dict[str, Any] = vars(self) | {"extra_losses": losses}
        result = train(Config(**settings))
        for summary in result.get("runs", [result]):
            _print(_describe(summary))


@dataclass(frozen=True)
class Evaluate:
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

    def run(self) -> None:
        from abstract_play.skills.evaluation import evaluate

        result = evaluate(self.folder, self.episodes, self.game_seed, self.transcript)
        lines = map(_describe_evaluation, result.get("runs", [result]))
        _print(json_format.dumps(result) if self.json else "\n".join(lines))


@dataclass(frozen=True)
class Play:
    """Play a game yourself, and see its valid commands and an agent's ranking of them."""

    game: Annotated[tyro.conf.Positional[str | None], tyro.conf.arg(metavar="GAME")] = None
    """A suite name or the path of a story file. Without one, the agent's game, or else the bundled game."""
    agent: Path | None = None
    """A run folder. Its agent ranks the commands, and an empty line takes its choice."""
    actions: Literal["fast", "extended", "jericho"] | None = None
    """How valid commands are found: by default as in the agent's run, or else fast."""
    game_seed: int | Literal["random"] | None = None
    """The emulator's seed: by default the game's fixed one."""

    def run(self) -> None:
        from abstract_play.terminal import play

        play(self.game, self.agent, self.actions, self.game_seed)


@dataclass(frozen=True)
class Games:
    """List the games, and download any that are named."""

    names: Annotated[tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="GAME")] = ()
    """Suite games to download and check."""
    download: bool = False
    """Download and check the whole suite."""

    def run(self) -> None:
        from abstract_play.games.catalogue import BUNDLED, SUITE, find_story, stored_path

        for name in self.names or (BUNDLED, *SUITE):
            if self.names or self.download or name == BUNDLED:
                story = find_story(name)
                _print(f"{story.name:<14} {'bundled' if story.name == BUNDLED else story.path}")
            else:
                _print(f"{name:<14} {stored_path(name) or 'downloaded on first use'}")


@dataclass(frozen=True)
class Report:
    """Print tables of runs' scores, and write them with learning curves to a folder."""

    runs: Annotated[tyro.conf.Positional[tuple[Path, ...]], tyro.conf.arg(metavar="DIR")]
    """Run folders, folders with runs anywhere below them, or a report's results.jsonl."""
    out: Path = Path("report")
    """The folder for Markdown, LaTeX, CSV, plots and results.jsonl. An earlier report there is replaced."""
    paper: tuple[str, ...] = ()
    """Add these of the paper's experiments, with every cell: table2, table3, table4, table5 or figure3."""

    def run(self) -> None:
        from abstract_play.studies.report import report

        _print(report(self.runs, self.out, self.paper))
        say(f"Wrote {self.out / 'report.md'}, with LaTeX, CSV and plots beside it.")


@dataclass(frozen=True)
class Hints:
    """Train agents with language hints on Montezuma's Revenge: see `abstract-play hints --help`."""


def main(arguments: Sequence[str] | None = None) -> None:
    command, words = None, list(sys.argv[1:] if arguments is None else arguments)
    escape_unencodable_output()
    if words == ["--version"]:
        return print(f"abstract-play {__version__}")
    try:
        command = _parse(words)
        if text := command.run():
            _print(text)
    except (UserError, OSError, MemoryError) as error:
        say(f"abstract-play: {one_line(error)}")
        sys.exit(1)
    except KeyboardInterrupt:
        if isinstance(command, Config | Training):
            print("Stopped. The same command resumes from the latest checkpoint.", file=sys.stderr)
        sys.exit(130)


def _parse(arguments: list[str]) -> Any:
    commands: dict[str, Any] = {own.__name__.lower(): own for own in (Train, Evaluate, Play, Games, Report, Hints)}
    program, description = "abstract-play", "Train agents on language games. --version prints the version."
    if arguments[:1] == ["hints"]:
        from abstract_play.hints.commands import COMMANDS

        commands, program, arguments = COMMANDS, "abstract-play hints", arguments[1:]
        description = "ExtLang and SSI on Montezuma's Revenge."
    try:
        with redirect_stderr(io.StringIO()) as complaint:
            return tyro.extras.subcommand_cli_from_dict(
                commands, prog=program, description=description, args=arguments or ["--help"]
            )
    except SystemExit as stopped:
        if not stopped.code:
            raise
        # tyro draws a box of several paragraphs under a title. The first paragraph names the cause.
        text = re.sub(r"\x1b\[[0-9;]*m|[│─╰╯]|-{3,}", "", complaint.getvalue()).partition("\n")[2]
        cause = re.split(r"\n\s*\n", text.strip())[0]
        cause = re.sub(r"^Error parsing \w+:\s*", "", cause)
        raise UserError(f"{cause.strip(' .')}. See --help.") from None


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
    scores = " ".join(str(episode["score"]) for episode in result["episodes"])
    name = f"{result['out']}, {result['game']}" if "out" in result else result["game"]
    return f"{name}: mean greedy score {result['mean']:.1f} ({protocol}). Episodes: {scores}"


def _returns(result: dict[str, Any]) -> str:
    return f", trained {'with' if result['restore'] else 'without'} state restore" if "restore" in result else ""


def _print(text: str) -> None:
    print(printable(text))
