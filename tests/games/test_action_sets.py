import random
from importlib.util import find_spec

import pytest
from jericho import FrotzEnv

from abstract_play import TextGame, UserError
from abstract_play.games.actions import reference, screen, search

METALS, WOODS = ("iron", "brass", "gold", "tin", "lead", "zinc"), ("oak", "elm", "ash", "fir", "yew", "teak")
needs_spacy_model = pytest.mark.skipif(find_spec("en_core_web_sm") is None, reason="needs spaCy's en_core_web_sm")


def offered(env, commands=()):
    _, info = env.reset()
    for command in commands:
        info = env.step(command)[4]
    return set(info["valid_actions"])


def worlds_after(jericho, commands):
    state, worlds = jericho.get_state(), set()
    for command in commands:
        jericho.step(command)
        worlds.add(jericho.get_world_state_hash())
        jericho.set_state(state)
    return worlds


def test_one_command_for_each_effect(compile_story):
    story = compile_story(
        """
        Object Shed "Shed" with description "A shed.", n_to Yard, out_to Yard, has light;
        Object -> "crate" with name 'crate', has static container open openable;
        Object -> "nail" with name 'nail';
        Object -> "saw" with name 'saw';
        Object Yard "Yard" with description "A yard.", s_to Shed, has light;
        [ Initialise; location = Shed; ];
        """
    )
    env = TextGame(story)
    expected = {"north", "close crate", "drop nail", "drop saw", "put nail in crate", "put saw in crate"}
    assert offered(env, ["take all"]) == {*expected, "drop all", "put all in crate"}


def test_a_synonym_for_held_things_is_tried_on_those_that_it_must_fetch(compile_story):
    story = compile_story(
        """
        Object Galley "Galley" with description "Steam.", has light;
        Object -> "stove" with name 'stove', before [; Kindle, SwitchOn: give self on; "Lit."; ], has static;
        Object -> "fork" with name 'fork';
        Object -> "knife" with name 'knife';
        Object -> "spoon" with name 'spoon';
        [ Initialise; location = Galley; ];
        """,
        grammar="""[ KindleSub; "No."; ];  Verb 'kindle' * noun 'with' held -> Kindle;""",
    )
    commands = offered(TextGame(story), ["take fork", "look"])
    assert {c for c in commands if "kindle" in c} == {"kindle stove with knife", "kindle stove with spoon"}


def test_a_name_that_code_gives_to_another_thing_is_avoided(compile_story):
    story = compile_story(
        """
        Object Shop "Shop" with description "Dust.", has light;
        Object -> "red rug" with name 'red' 'rug';
        Object -> "~rug~ label" with parse_name [; return NextWord() == 'rug' or 'label'; ];
        [ Initialise; location = Shop; ];
        """
    )
    assert "take red rug" in offered(TextGame(story))


def test_the_cache_is_bounded_and_changes_no_offer(solution, monkeypatch):
    env = TextGame()
    expected, probes = offered(env, solution[:12]), env._game.probes
    assert offered(env, solution[:12]) == expected and env._game.probes == probes
    monkeypatch.setattr(search, "MOST_STATES", 3)
    env = TextGame()
    assert offered(env, solution[:12]) == offered(env, solution[:12]) == expected
    assert len(env._rig.search.cache) == 3


@pytest.mark.parametrize("actions", ["fast", "extended"])
@pytest.mark.parametrize("name", [None, "zork1", "balances", "murdac"])
def test_offers_depend_on_the_state_alone(suite, name, actions):
    first, chance, seen = TextGame(name and suite(name), actions), random.Random(0), []
    _, info = first.reset()
    for _ in range(60):
        seen.append((first.get_state()._replace(found=()), info["valid_actions"]))
        *_, terminated, truncated, info = first.step(chance.choice(info["valid_actions"]))
        info = first.reset()[1] if terminated or truncated else info
    # Another order, with all that has run so far in native code.
    second = TextGame(name and suite(name), actions)
    second.reset()
    second._game.sandbox.native.compile(50)
    assert [second.set_state(state)[1]["valid_actions"] for state, _ in seen[::-1]] == [each for _, each in seen[::-1]]
    assert len({offers for _, offers in seen}) > 5


@pytest.fixture(scope="module")
def locksmiths(compile_story):
    """Enough alike things that most pairs are never run."""
    keys = "".join(f"""Object -> key{n} "{name} key" with name '{name}';""" for n, name in enumerate(METALS))
    chests = "".join(
        f"""Object -> "{name} chest" with name '{name}', with_key key{5 - n}, has static container lockable locked;"""
        for n, name in enumerate(WOODS)
    )
    return compile_story(
        f"""
        Object Shop "Shop" with description "Filings.", has light; {keys} {chests}
        Object -> bell "bell" with name 'bell',
            before [; Tie: if (second == key3) {{ give self general; "Ding."; }} ], has static;
        [ Initialise; location = Shop; ];
        """
    )


def test_each_lock_finds_its_key_and_a_rule_its_one_pair(locksmiths):
    commands = {command for command in offered(TextGame(locksmiths), ["take all"]) if "drop" not in command}
    opened = {f"open {wood} with {metal}" for wood, metal in zip(WOODS, METALS[::-1], strict=True)}
    assert commands == {*opened, "tie bell to tin"}


def test_what_the_library_rewrites_before_the_action_is_found(compile_story):
    story = compile_story(
        """
        Object Gate "Gate" with description "Bars.", n_to Yard, has light;
        Object -> "cart" with name 'cart', before [; PushDir: AllowPushDir(); rtrue; ], has static;
        Object -> "hut" with name 'hut', has static;
        Object -> flag "flag" with name 'flag', has static;
        Object -> "guard" with name 'guard',
            orders [; Give: if (noun == flag) { move flag to player; "Here."; } ], has animate;
        Object Yard "Yard" with description "Mud.", has light;
        [ Initialise; location = Gate; ];
        """
    )
    assert offered(TextGame(story)) == {"north", "push cart north", "ask guard for flag"}


def test_a_death_does_not_hide_a_safe_way_to_the_same_world(suite):
    env = TextGame(suite("zork3"), max_moves=None)
    env.reset()
    game, start = env._game, env.step("south")[0] and env.get_state()
    for seed in range(40):  # In the dark, a grue may send the player back to where north leads.
        view = start.view._replace(snapshot=start.view.snapshot._replace(random=(seed, 0, 0)))
        commands = env.set_state(start._replace(view=view, found=()))[1]["valid_actions"]
        effects = {way: game.effect(view, game.attempt(view, way)) for way in ("north", "south", "east", "west")}
        assert {*effects.values()} - {None} <= {game.effect(view, game.attempt(view, each)) for each in commands}
        if any(effect and effect.ends and effect.change == effects["north"].change for effect in effects.values()):
            return
    pytest.fail("no death came up")


def test_a_desert_of_one_room_can_be_crossed(compile_story):
    story = compile_story(
        """
        Global eastings; Global northings;
        Object Desert "Desert" with description "Sand.", has light
            with e_to [; eastings++; return self; ], n_to [; northings++; return self; ];
        Object Camp "Camp" with description "A camp.", s_to Desert, has light;
        [ Initialise; location = Camp; ];
        """
    )
    env = TextGame(story)
    env.reset()
    assert {"north", "east"} == {*env.step("south")[-1]["valid_actions"]} == {*env.step("east")[-1]["valid_actions"]}


def test_a_scene_that_refuses_to_look_still_offers_its_way_out(compile_story):
    story = compile_story(
        """
        Object Lift "Lift" with description "Doors.", n_to Hall, has light;
        Object -> "lever" with name 'lever', before [; Pull: give self general; "Click."; ], has static;
        Object -> grip "grip" with name 'grip', react_before [; Look, Inv: if (self has general) "Hold on!"; ],
            before [; Touch: give self general; "Held."; ], has static;
        Object Hall "Hall" with description "A hall.", has light;
        [ Initialise; location = Lift; ];
        """
    )
    env = TextGame(story)
    assert {"north", "pull lever"} <= offered(env, ["touch grip"]) and not env.get_state().view.takes_commands


def test_pairs_are_found_where_a_story_keeps_its_things_only_during_the_action(suite):
    assert "put logbook in workbench" in offered(TextGame(suite("seastalker")), ["john", "smith", "yes", "take all"])


def test_without_the_shortcut_whole_commands_find_the_same(solution, monkeypatch):
    expected = [offered(TextGame(), solution[:moves]) for moves in (0, 8, 16)]
    find = screen.find_dispatch
    monkeypatch.setattr(screen, "find_dispatch", lambda game: (None, find(game)[1]))
    env = TextGame()
    assert [offered(env, solution[:moves]) for moves in (0, 8, 16)] == expected
    assert env._rig.search.screen.dispatch is None


def test_no_thing_is_named_twice_and_no_debugging_verb_is_offered(suite):
    commands = offered(TextGame(suite("zork1")), ["n", "n", "u", "take egg", "take nest"])
    assert "open egg with nest" in commands and not any(command.count("egg") > 1 for command in commands)
    verbs = {template.text.split()[0] for template in TextGame(suite("detective"), None)._game.templates}
    assert "take" in verbs and not verbs & {"purloin", "abstract", "showobj", "scope", "tree", "goto"}


def test_a_key_that_prints_nothing_does_not_show_an_earlier_reply(suite):
    story = suite("tryst205")
    env = TextGame(story, max_moves=None)
    env.reset()
    for command in FrotzEnv(str(story)).get_walkthrough():
        if "SPACE" in env.step(command)[0]["text"]:
            break
    prompt = env.get_state()
    assert "Clearing" in env.step("")[0]["text"]
    assert env.set_state(prompt._replace(found=()))[1]["valid_actions"] == ("z", "")
    assert env.step("z")[0]["text"] == ""


def test_darkness_hides_things(solution):
    env = TextGame()
    assert "take can" not in offered(env, [*solution[:14], "down"])
    assert "take can" in offered(env, solution[:16])


@pytest.fixture(scope="module")
def study(compile_story):
    return compile_story(
        """
        Global told; Global unbarred;
        Object Study "Study" with description "Shelves.", n_to [; if (unbarred) return Vault; "Barred."; ], has light;
        Object -> "red ball" with name 'red' 'ball';
        Object -> "blue ball" with name 'blue' 'ball';
        Object -> "lever" with name 'lever', before [; Pull: unbarred = ~~unbarred; "Clunk."; ], has static;
        Object -> robot "robot" with name 'robot',
            life [; Ask: if (second == 'password') { told = true; "It whispers."; } ],
            orders [; Take: if (noun has static) rfalse; move noun to self; "It obeys."; ], has animate;
        Object Vault "Vault" with description "Gold.", s_to Study, has light;
        [ Initialise; location = Study; ];
        """
    )


def test_adjectives_tell_things_apart(study):
    assert offered(TextGame(study)) == {"take red ball", "take blue ball", "take all"}


def test_extended_adds_variables_topics_orders_and_waiting(study):
    env = TextGame(study, "extended")
    added = offered(env, ["look"]) - offered(TextGame(study))
    assert added == {"pull lever", "ask robot about password", "robot, take red ball", "robot, take blue ball", "wait"}


def test_an_exit_that_hangs_on_a_variable_is_offered_at_once(study):
    env = TextGame(study)
    env.reset()
    assert ["north" in env.step("pull lever")[4]["valid_actions"] for _ in range(6)] == [True, False] * 3


def test_extended_casts_spells(suite):
    start = ["examine furniture", "learn rezrov"]
    env = TextGame(suite("balances"), "extended")
    assert "learn rezrov" in offered(env, start[:1])
    assert "rezrov box" in offered(env, start)


@pytest.mark.parametrize("actions", ["fast", pytest.param("jericho", marks=needs_spacy_model)])
def test_the_search_skips_a_looping_command(suite, actions):
    route = "n/e/open window/w/take sack/open sack/take garlic/take lunch/e/n/n/u/take egg/take nest/put sack in nest"
    assert "down" in {command.split()[-1] for command in offered(TextGame(suite("zork1"), actions), route.split("/"))}


@needs_spacy_model
def test_action_sets_reach_the_worlds_that_jerichos_own_search_does(suite):
    plain = FrotzEnv(suite("zork1"))
    envs = [TextGame("zork1", actions) for actions in ("jericho", "fast")]
    infos = [env.reset()[1] for env in envs]
    for command in ["open mailbox", "take leaflet", "n", "e", "open window", "w", "take all", "w", "move rug", "look"]:
        theirs = plain.get_valid_actions(use_parallel=False)
        assert len(infos[0]["valid_actions"]) == len(theirs)
        assert worlds_after(plain, infos[0]["valid_actions"]) == worlds_after(plain, theirs)
        assert worlds_after(plain, infos[1]["valid_actions"]) >= worlds_after(plain, theirs) - worlds_after(
            plain, ["xyzzy"]
        )
        plain.step(command)
        infos = [env.step(command)[4] for env in envs]


def test_a_missing_spacy_model_is_named(suite, monkeypatch):
    monkeypatch.setattr(reference, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="spacy download en_core_web_sm"):
        TextGame(suite("zork1"), "jericho")


def test_a_parser_that_marks_objects_does_not_make_every_word_an_effect(suite):
    env = TextGame(suite("spellbrkr"), "extended")
    assert len(offered(env, ["examine ardis"])) < 60


def test_extended_learns_infocoms_spells(suite):
    assert "learn blorple spell" in offered(TextGame(suite("spellbrkr"), "extended"), ["examine ardis", *["wait"] * 4])
