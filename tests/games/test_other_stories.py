"""Stories from outside the suite."""

import os
import random
from pathlib import Path

import pytest

from abstract_play import TextGame, UserError

HALL = 'Object Hall "Hall" with description "A hall.", n_to Attic, has light;'
ATTIC = 'Object Attic "Attic" with description "An attic.", s_to Hall, has light;'


def blorb(*chunks):
    body = b"".join(kind + len(data).to_bytes(4) + data + bytes(len(data) % 2) for kind, data in chunks)
    return b"FORM" + (4 + len(body)).to_bytes(4) + b"IFRS" + body


def test_a_blorb_file_opens_and_others_name_their_cause(bundled_bytes, tmp_path):
    (path := tmp_path / "Story.ZBLORB").write_bytes(blorb((b"PNG ", bytes(600_001)), (b"ZCOD", bundled_bytes)))
    assert TextGame(path).reset() == TextGame().reset()
    for chunk, cause in [((b"GLUL", b"Glul" + bytes(99)), "Glulx"), ((b"PNG ", b"x"), "no Z-machine story")]:
        path.write_bytes(blorb(chunk))
        with pytest.raises(UserError, match=cause):
            TextGame(path)


def test_no_text_has_the_status_line():
    env = TextGame(actions=None)
    seen = [env.reset()[0], *(env.step(command)[0] for command in ("wait", "save", "wait", "verify"))]
    assert not any("Moves" in text or ">" in text for texts in seen for text in texts.values())
    assert seen[1] == seen[3]


@pytest.mark.parametrize(("key", "answer"), [(32, " "), (13, "")])
def test_a_title_page_that_wants_space_or_enter_is_passed(compile_story, key, answer):
    story = compile_story(
        f"{HALL} {ATTIC} [ Initialise key; do @read_char 1 -> key; until (key == {key}); location = Hall; ];"
    )
    env = TextGame(story)
    assert answer in env.reset()[1]["valid_actions"]
    assert "north" in env.step(answer)[4]["valid_actions"]


def test_a_player_is_found_without_an_inventory(compile_story):
    story = compile_story(
        f"{HALL} {ATTIC} [ Initialise; location = Hall; ];",
        constants="Replace InvSub;",
        grammar='[ InvSub; "You own nothing, ever."; ];',
    )
    env = TextGame(story)
    assert env.reset()[1]["valid_actions"] == ("north",) and env.step("north")[4]["room"] == "Attic"


def test_objects_without_words_are_named_from_the_text(compile_story):
    """As in TextWorld's games."""
    potatoes = "".join(
        f"""Object -> "" with short_name "{colour} potato",
            parse_name [ n w; for (w = NextWord() : w == '{colour}' or 'potato' : w = NextWord()) n++; return n; ];"""
        for colour in ("red", "purple", "yellow", "white", "green", "black")
    )
    env = TextGame(compile_story(f"{HALL} {potatoes} {ATTIC} [ Initialise; location = Hall; ];"))
    assert {"take red potato", "take purple potato"} <= set(env.reset()[1]["valid_actions"])


@pytest.mark.parametrize(
    ("name", "has_score"),
    [
        *((name, True) for name in ("break-in.z5", "bestman.z5", "building.z5", "DowntownTrain.z5", "upwards.z5")),
        *((name, True) for name in ("Parc.z5", "darkiss2.z5", "SAMPLER1.z3")),
        *((name, False) for name in ("legion.z5", "guess.z5")),
    ],
)
def test_a_real_story_opens_and_moves_on(name, has_score):
    path = Path(os.environ.get("ABSTRACT_PLAY_STORIES", "."), name)
    if not path.exists():
        pytest.skip(f"needs {name} in the folder that $ABSTRACT_PLAY_STORIES names")
    env, chance, worlds = TextGame(path, require_score=False), random.Random(0), set()
    _, info = env.reset()
    assert (info["score"] is not None) == has_score
    for _ in range(40):
        *_, terminated, _, info = env.step(chance.choice(info["valid_actions"]))
        worlds |= {env.get_state().key} if env.get_state().view.takes_commands else set()
        if len(worlds) > 2:
            return
        info = env.reset()[1] if terminated else info
    pytest.fail("it stayed in two worlds")
