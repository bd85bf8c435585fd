import zipfile

import numpy as np
import pytest
from PIL import Image

from abstract_play import UserError
from abstract_play.hints import data
from abstract_play.hints.clips import read_clips
from abstract_play.hints.console import DOWN, LEFT, NOOP, RIGHT, UP, Console
from abstract_play.hints.generator import matching, pairs
from abstract_play.hints.generator import model as generator
from abstract_play.hints.goals import NEW_GAME
from abstract_play.hints.reward_model import model as reward
from abstract_play.hints.reward_model.shaping import DenseShaper, ShapingParameters, Steps
from abstract_play.runs.allocator import reuse_freed_memory


@pytest.fixture
def archive(made_up, tmp_path):
    """Frames in which the place of a bright band gives away the clip's direction."""
    clips = read_clips()
    with zipfile.ZipFile(made_up / "Atari-Lang.zip", "w") as own:
        for (video, clip), actions in zip(clips.ids, clips.actions, strict=True):
            screen = np.zeros((210, 160, 3), np.uint8)
            screen[70 * (actions[75] - RIGHT) :][:70] = 200
            with own.open(f"atari-lang/{video}/{50 * clip}.png", "w") as file:
                Image.fromarray(screen).save(file, "PNG")
    return made_up / "Atari-Lang.zip"


def test_r_learns_which_actions_fit_a_hint(made_up):
    model = reward.reward_model(visible=False)
    scores = model.summary["validation"]
    assert scores["accuracy"] == pytest.approx(scores["related"] / 2 + (scores["swapped"] + scores["random"]) / 4)
    assert min(scores["related"], scores["random"]) > 0.9
    assert scores["swapped"] > 0.5  # A third of the swaps give the same words.

    hints = reward.encode_hints(model, ["walk to the left", "take the ladder down"])
    shaper = DenseShaper(ShapingParameters(model.weights["judge"], hints, np.array([[0], [1]])), 4, 0.99, 1, 0)
    actions, firsts = np.array([[LEFT, DOWN] * 2] * 6 + [[NOOP] * 4] * 54), np.indices((60, 4))[0] == 0
    steps = Steps(actions, firsts, np.array([[0, 0, 1, 1]] * 60), firsts & False, firsts & False)
    assert (shaper.shape(steps, np.random.default_rng(0))[0][-1] > 0.01 / 2).tolist() == [True, False, False, True]


def test_the_three_kinds_of_example():
    actions = np.repeat([[LEFT], [DOWN], [NOOP]], 150, axis=1)
    counts = np.pad(np.eye(18)[actions].cumsum(1), ((0, 0), (1, 0), (0, 0)))
    clips = np.array([0, 0, 1, 2])
    frequencies, rows, counted = reward.examples(counts, clips, 50, np.random.default_rng(0))
    assert counted[:, :3].any(axis=-1).all() and not counted[:, 3].any()  # Standing still is no example.
    assert frequencies[counted].sum(-1) == pytest.approx(1)
    assert (frequencies[:2, 0, :, LEFT][counted[:2, 0]] == 1).all() and frequencies[2].max() < 0.3
    assert (rows[0] == rows[2]).all() and (clips[rows[1]] != clips[rows[0]])[counted[1]].all()


def test_h_looks_at_the_original_frames(archive):
    with reuse_freed_memory():
        model = generator.generator_model(visible=False)
    assert model.summary["source"] == "original frames"
    assert model.summary["perplexity"] < 1.1 < 1.2 < model.summary["perplexity_without_frame"]
    assert model.summary["perplexity_with_wrong_frame"] > 1.2
    clips = read_clips()
    written = generator.write_hints(model, pairs.original_pairs(clips, archive).frames[-3:], 1, temperature=0)
    assert written == [[text] for text in clips.descriptions[-3:]]


def test_frames_may_be_unpacked_but_not_damaged(archive, tmp_path):
    with zipfile.ZipFile(archive) as own:
        own.extractall(folder := tmp_path / "unpacked")
    assert generator.identity(folder) == generator.identity(None)
    (folder / "atari-lang/1256/4500.png").unlink()
    archive.write_bytes(archive.read_bytes()[:999])
    for source, message in [(folder, r"lacks 1256/4500\.png"), (None, "not a zip"), (folder / "no", "no archive")]:
        with pytest.raises(UserError, match=message):
            generator.identity(source)


@pytest.mark.parametrize(
    ("played", "description", "clip", "fits"),
    [
        ([], "take the ladder down", [DOWN] * 20, True),
        ([], "take the ladder up", [UP] * 20, False),
        ([], "jump over the skull for the key", [NOOP] * 20 + [UP] * 3, True),
        ([], "jump over the snakes", [NOOP] * 20, False),
        ([], "go snakewise", [NOOP] * 20, True),
        ([DOWN] * 20, "go left", [NOOP] * 20 + [LEFT] * 20 + [UP] * 20, False),  # Halfway down the ladder.
        ([DOWN] * 20, "go up and left", [UP] * 20 + [LEFT] * 20, True),
    ],
)
def test_a_description_fits_if_its_things_are_there_and_its_first_command_is_open(played, description, clip, fits):
    console = Console()
    console.start(NEW_GAME, 2)
    console.play(played)
    before = console.ale.getRAM()
    assert matching.offers(console)[matching.needs(description, clip)].all() == fits
    np.testing.assert_array_equal(console.ale.getRAM(), before)


def test_no_frame_is_on_both_sides_of_the_split(made_up):
    clips = read_clips()
    frames, rows = matching.matched_pairs(clips, data.stored_states()[0], visible=False).links.T
    training, validation = ({*frames[np.isin(rows, clips.split(side))]} for side in (False, True))
    assert training and validation and not training & validation
