"""The settings of any agent that plays a text game."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal, Self

from abstract_play.games.catalogue import BUNDLED, SUITE, find_story
from abstract_play.games.machine.story import StoryFile, read_story_bytes
from abstract_play.runs.folder import RunFolder, write_atomically
from abstract_play.runs.settings import Problem, Settings
from abstract_play.support.errors import UserError

PAPER_STEPS, BUNDLED_STEPS = 800_000, 20_000


@dataclass(frozen=True)
class GameSettings(Settings):
    """The game, and the rules of its episodes."""

    game: str | None = None
    """A suite name such as zork1, or the path of a story file. Without one, the bundled game."""
    _: KW_ONLY
    actions: Literal["fast", "extended", "jericho"] | None = None
    """How valid commands are found: fast, or extended for explore."""
    max_moves: int | None = None
    """Moves after which an episode is cut off: 100. For explore, the most that its limit can grow to: 2,000."""
    game_seed: int | Literal["random"] | None = None
    """The emulator's seed: by default the game's fixed one; random gives each episode its own."""

    PER_CALL: ClassVar = Settings.PER_CALL | {"game"}  # A story file may move. Its checksum must stay.
    RANGES: ClassVar = Settings.RANGES | {"game_seed": (0, 2**31 - 1)}

    def problem(self) -> Problem:
        """Finds the story file, downloading a suite game on first use."""
        story = find_story(self.game)
        return Problem(story.name, story.sha256, BUNDLED_STEPS if story.name == BUNDLED else PAPER_STEPS)

    def rules(self, **changed: Any) -> dict[str, Any]:
        """The action set, move limit and emulator seed, as `TextGame` and `GamePool` take them."""
        return {"actions": self.actions, "max_moves": self.max_moves, "game_seed": self.game_seed} | changed

    def defaults(self) -> dict[str, Any]:
        """The paper's rules, among the other defaults."""
        return super().defaults() | {"actions": "fast", "max_moves": 100}

    def completed(self, stored: Self | None) -> Self:
        """Also replaces the game's name by its path, which holds in any process."""
        return replace(super().completed(stored), game=str(find_story(self.game).path))

    def describe(self, folder: RunFolder) -> None:
        """Also keeps a copy of any story that a later reader could not download."""
        description, story = self.description(), find_story(self.game)
        description["settings"]["game"] = story.name
        folder.write_description(description, ["jericho"])
        if story.sha256 not in {game.sha256 for game in SUITE.values()}:
            (folder.path / "story").mkdir(exist_ok=True)
            contents = read_story_bytes(story.path)
            write_atomically(folder.path / "story" / f"{story.name}.z{contents[0]}", contents)


def story_of(folder: RunFolder) -> StoryFile:
    """The game that the run in `folder` was trained on."""
    description = folder.description()
    story = find_story(next((folder.path / "story").glob("*.z?"), None) or description["game"])
    if story.sha256 != description["game_sha256"]:
        raise UserError(f"{story.path} is not the story file that {folder.path} was trained on.")
    return story
