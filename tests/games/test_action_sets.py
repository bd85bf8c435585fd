from importlib.util import find_spec

import pytest
from jericho import FrotzEnv

from abstract_play import TextGame, UserError
from abstract_play.games.actions import memory, reference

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


def test_one_command_for_each_effect_first_tried_and_then_remembered(compile_story):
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
    assert [offered(env, ["take all"]) for _ in range(3)] == [{*expected, "drop all", "put all in crate"}] * 3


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


def test_known_states_take_few_probes(solution):
    env, costs = TextGame(), []
    for _ in range(12):
        before = env._rig.game.probes
        offered(env, solution)
        costs.append(env._rig.game.probes - before)
    assert min(costs) * 20 < costs[0]


def test_darkness_hides_things(solution):
    env = TextGame()
    assert "take can" not in offered(env, [*solution[:14], "down"])
    assert "take can" in offered(env, solution[:16])


def test_a_full_memory_starts_again(solution, monkeypatch):
    expected = offered(TextGame(), solution[:12])
    monkeypatch.setattr(memory, "MAX_ENTRIES", 50)
    env = TextGame()
    assert offered(env, solution[:12]) == expected
    assert len(env._rig.memory.entries) <= 50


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


def test_a_context_that_misses_a_variable_heals(study):
    env = TextGame(study)
    for _ in range(40):
        env.reset()
        for _ in range(60):
            info = env.step("pull lever")[4]
    seen = ["north" in env.step("pull lever")[4]["valid_actions"] for _ in range(6)]
    assert seen == [True, False] * 3
    assert "north" not in info["valid_actions"]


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


def test_a_spell_stays_on_offer_however_many_commands_change_its_count(suite):
    env = TextGame(suite("spellbrkr"), "extended")
    opening = ["examine ardis", *["wait"] * 4]
    assert "learn blorple spell" in offered(env, opening)
    search, view = env._rig.search, env.get_state().view
    for number in range(8):
        trial = search.begin_trial(view, search.surveyor.survey(view))
        search.game.attempt(view, "learn blorple")
        trial.label_quiet("doze", f"dream {number}")
        search.memory.commit(search.memory.take_pending())
    assert "learn blorple spell" in offered(env, opening)
