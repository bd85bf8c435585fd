import subprocess

import pytest
from jericho import FrotzEnv

from abstract_play import TextGame, UserError
from abstract_play.games.catalogue import find_story
from abstract_play.games.machine.game import Game
from abstract_play.games.machine.grammar import Slot


def test_tables_of_the_bundled_game():
    game = Game(find_story())
    chest = game.objects.short_names.index("sea chest")
    assert [word.text for word in game.objects.nouns[chest]] == ["sea", "chest"]
    assert [game.objects.short_names[n] for n in game.objects.children(game.story.data, chest)] == ["iron key"]
    templates = {template.text: template for template in game.templates}
    assert templates["take {}"].takes_all
    assert templates["unlock {} with {}"].slots == (Slot.THING, Slot.HELD)
    assert templates["pick up {}"].synonym
    assert not {"save", "quit", "restart", "script"} & templates.keys()


def test_the_bundled_story_is_built_from_its_source(compile_story, tmp_path, solution):
    source = find_story().path.with_suffix(".inf")
    subprocess.run(["inform6", "-v5", "-~S", source, tmp_path / "built.z5"], check=True, capture_output=True)
    built, shipped = TextGame(tmp_path / "built.z5"), TextGame()
    built.reset(), shipped.reset()
    assert [built.step(command)[:3] for command in solution] == [shipped.step(command)[:3] for command in solution]


# Each of the four grammar formats, and Infocom's compact dictionary.
@pytest.mark.parametrize("name", ["zork1", "spellbrkr", "library", "pentari", "sherlock"])
def test_tables_agree_with_jericho(suite, name):
    jericho, game = FrotzEnv(suite(name)), Game(find_story(name))
    assert set(game.story.words) >= {word.word for word in jericho.get_dictionary() if word.word.isalpha()}
    ram = jericho._get_ram().tobytes()
    for theirs in filter(lambda theirs: theirs.num > 0, jericho.get_world_objects()):
        assert game.objects.parent(ram, theirs.num) == theirs.parent
    read = {template.text for template in game.templates if template.action < 1024}
    assert {"take {}", "put {} in {}", "unlock {} with {}", "look under {}"} <= read


@pytest.mark.parametrize("name", ["zork1", "sorcerer", "library", "pentari", "acorncourt", "snacktime"])
def test_rules_are_inferred_for_a_story_that_jericho_does_not_know(suite, tmp_path, name):
    jericho = FrotzEnv(suite(name))
    (path := tmp_path / "unknown.z5").write_bytes(find_story(name).path.read_bytes() + b"\0")
    game = Game(find_story(path))
    assert (game.rules.player, game.rules.max_score) == (jericho.player_obj_num, jericho.get_max_score())
    turn = game.start(jericho.seed())
    turn = turn._replace(snapshot=game.first) if turn.snapshot.wants_key else turn
    if name == "snacktime":  # its opening takes commands that only Jericho's bindings give
        return
    for command in jericho.get_walkthrough()[:60]:
        done, turn = jericho.step(command)[2], game.play(turn, command, jericho.seed())
        assert (turn.score, turn.ended) == (jericho.get_score(), done)


def test_a_story_without_a_score_says_so(compile_story):
    path = compile_story(
        'Object Cell "Cell" with description "Bare.", has light; Object -> "cup" with name \'cup\';'
        "[ Initialise; location = Cell; ];",
        constants="Constant NO_SCORE;",
    )
    with pytest.raises(UserError, match="states no score"):
        TextGame(path)
    _, info = TextGame(path, require_score=False).reset()
    assert (info["score"], info["valid_actions"]) == (None, ("take cup",))
