"""The `jericho` action set: Jericho's own search, for strict comparison with published work."""

import os
from ctypes import create_string_buffer
from importlib.util import find_spec
from typing import Any

from jericho import FrotzEnv
from jericho.template_action_generator import TemplateActionGenerator
from jericho.util import verb_usage_count

from abstract_play.games.machine.game import Game, View
from abstract_play.support.errors import UserError


class _OnProber(FrotzEnv):
    """Jericho's methods, on the game's guarded emulator."""

    def __init__(self, game: Game, view: View) -> None:
        self._prober, self._snapshot = game.prober, view.snapshot
        self.story_file, self.player_obj_num = os.fsencode(game.file.path), game.rules.player
        self.set_state(None)

    def __del__(self) -> None:
        """The library belongs to the emulator."""

    @property
    def frotz_lib(self) -> Any:
        return self._prober.lib

    def get_state(self) -> None:
        """The search only ever returns to the state that it began in."""

    def set_state(self, state: None) -> None:
        self._prober.restore(self._snapshot)

    def step(self, action: str) -> tuple[str]:
        return (self._prober.run(action),)


class JerichoSearch:
    """The same objects, candidates and effects as `get_valid_actions`, in a fixed order, cached by its world hash."""

    def __init__(self, game: Game) -> None:
        if not game.bindings:
            raise UserError(f"Jericho has no templates for {game.file.name}. Use the `fast` action set.")
        # Jericho would try to download the model, and end the process if it could not.
        if find_spec("en_core_web_sm") is None:
            raise UserError(
                "The `jericho` action set needs spaCy's English model: run `python -m spacy download en_core_web_sm`, "
                "or install spacy-model-en_core_web_sm from conda-forge."
            )
        self.game, self._found = game, dict[str, tuple[str, ...]]()
        self._generator = TemplateActionGenerator(game.bindings)

    def __call__(self, view: View) -> tuple[str, ...]:
        """The valid commands of a state."""
        key = _OnProber(self.game, view).get_world_state_hash()
        if key not in self._found:
            self._found[key] = tuple(max(same, key=verb_usage_count) for same in self.effects(view).values())
        return self._found[key] or ("wait",)

    def effects(self, view: View) -> dict[bytes, list[str]]:
        """Each of Jericho's world differences, with the commands that cause it."""
        jericho = _OnProber(self.game, view)
        found = jericho._identify_interactive_objects(use_object_tree=True)
        # Jericho passes these through sets, so their order, and its choice among equals, follow PYTHONHASHSEED.
        names = sorted(jericho._score_object_names({reply: sorted(words) for reply, words in found.items()}))
        effects: dict[bytes, list[str]] = {}
        game, rules = self.game, self.game.rules
        for command in self._generator.generate_actions(names):
            reply = game.attempt(view, command, on_frotz=True)
            if reply is None or "(Taken)" in reply:
                continue
            lib = game.prober.lib
            if lib.world_changed() or game.reward(view, game.prober.ram()) or rules.ended(game.prober, reply):
                objects, values = create_string_buffer(128), create_string_buffer(128)
                lib.get_cleaned_world_diff(objects, values)
                effects.setdefault(objects.raw + values.raw, []).append(command)
        return effects
