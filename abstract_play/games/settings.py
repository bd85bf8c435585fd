"""The settings of any agent that plays a text game."""

import hashlib
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal, Self

from abstract_play.games.catalogue import BUNDLED, SUITE, find_story
from abstract_play.games.machine.story import StoryFile, read_story_bytes
from abstract_play.runs.folder import RunFolder, write_atomically
from abstract_play.runs.settings import Problem, Settings
from abstract_play.support.errors import UserError
from abstract_play.support.validation import checked

PAPER_STEPS, BUNDLED_STEPS = 800_000, 20_000
_LONGEST_NAME = 60


@dataclass(frozen=True)
class GameSettings(Settings):
    """The game, and the rules of its episodes."""

    game: Any = None
    """A suite name such as zork1, or a story file. Without one, the bundled game. Several share one agent."""
    _: KW_ONLY
    actions: Literal["fast", "extended", "jericho"] | None = None
    """How valid commands are found: fast, or extended for explore."""
    max_moves: int | None = None
    """Moves after which an episode is cut off: 100. For explore, 2,000, unless under the paper's protocol."""
    game_seed: int | Literal["random"] | None = None
    """The emulator's seed: by default the game's fixed one; random gives each episode its own."""

    PER_CALL: ClassVar = Settings.PER_CALL | {"game"}  # A story file may move. Its checksum must stay.
    RANGES: ClassVar = Settings.RANGES | {"game_seed": (0, 2**31 - 1)}

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.game if isinstance(self.game, list | tuple) else [self.game]
        games = tuple(checked("game", game, str | None, {}) for game in given)
        object.__setattr__(self, "game", games if len(games) > 1 else next(iter(games), None))

    @property
    def games(self) -> tuple[str | None, ...]:
        """The one game, or the several."""
        return self.game if isinstance(self.game, tuple) else (self.game,)

    def problem(self) -> Problem:
        """Finds the story files, downloading a suite game on first use. Several have one name and one checksum."""
        names, _, checksums = zip(*map(find_story, self.games), strict=True)
        if len(names) == 1:
            return Problem(names[0], checksums[0], BUNDLED_STEPS if names == (BUNDLED,) else PAPER_STEPS)
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UserError(f"Two of the games go by the name {repeated[0]}.")
        name, sha256 = "+".join(names), hashlib.sha256(" ".join(checksums).encode()).hexdigest()
        return Problem(name if len(name) <= _LONGEST_NAME else f"{len(names)}-games-{sha256[:8]}", sha256, PAPER_STEPS)

    def rules(self, **changed: Any) -> dict[str, Any]:
        """The action set, move limit and emulator seed, as `TextGame` and `GamePool` take them."""
        return {"actions": self.actions, "max_moves": self.max_moves, "game_seed": self.game_seed} | changed

    def defaults(self) -> dict[str, Any]:
        """The paper's rules, among the other defaults."""
        return super().defaults() | {"actions": "fast", "max_moves": 100}

    def completed(self, stored: Self | None) -> Self:
        """Also replaces the game's name by its path, which holds in any process."""
        return replace(super().completed(stored), game=[str(find_story(game).path) for game in self.games])

    def describe(self, folder: RunFolder) -> None:
        """Also keeps a copy of any story that a later reader could not download."""
        description, stories = self.description(), list(map(find_story, self.games))
        description["settings"]["game"] = [story.name for story in stories] if len(stories) > 1 else stories[0].name
        several = {"games": {story.name: story.sha256 for story in stories}} if len(stories) > 1 else {}
        folder.write_description(description | several, ["jericho"])
        for story in stories:
            if story.sha256 not in {game.sha256 for game in SUITE.values()}:
                (folder.path / "story").mkdir(exist_ok=True)
                contents = story.path.read_bytes()  # A Blorb file stays whole, because its checksum must.
                write_atomically(folder.path / "story" / f"{story.name}.z{read_story_bytes(story.path)[0]}", contents)


def stories_of(folder: RunFolder) -> list[StoryFile]:
    """The games that the run in `folder` was trained on."""
    description, stories = folder.description(), []
    games = description["games"] if isinstance(description.get("games"), dict) else None
    copies = {path.stem: path for path in (folder.path / "story").glob("*.z?")}
    for name, sha256 in (games or {description["game"]: description["game_sha256"]}).items():
        stories.append(story := find_story(copies.get(name, name)))
        if story.sha256 != sha256:
            raise UserError(f"{story.path} is not the story file that {folder.path} was trained on.")
    return stories
