"""Each parser takes damaged input or refuses it in a line, within bounded memory. `--fuzz N` tries N times as much."""

import json
import shutil
import tracemalloc
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from abstract_play import Config, TextGame, UserError, evaluate, hints, report
from abstract_play.games import startup_check
from abstract_play.games.catalogue import find_story
from abstract_play.games.machine.grammar import read_templates
from abstract_play.games.machine.objects import ObjectTable
from abstract_play.games.machine.story import Story, word_at
from abstract_play.games.settings import stories_of
from abstract_play.games.state import GameState
from abstract_play.hints import find_task
from abstract_play.hints.config import stored_run
from abstract_play.runs.folder import RunFolder

STORY = find_story().path.read_bytes()
STORED_RUN = Path(__file__).parent / "stored_runs" / "paper"
TASK = 'hint = "go down"\nstart = "new game"\n[goal]\nroom = 1\nx = 77\ny = 192\nzero = 9\n'
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.sampled_from([10**400, "x" * 9999]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


@pytest.fixture
def fuzz(request):
    def run(strategy, attempt, examples):
        count = examples * request.config.getoption("fuzz")
        limits = settings(max_examples=count, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
        limits = settings(limits, phases=[Phase.generate], report_multiple_bugs=False)  # Shrinking takes minutes.
        limits(given(strategy)(lambda value: attempt(value)))()

    return run


@contextmanager
def accepted_or_refused(megabytes=64):
    tracemalloc.start()
    try:
        yield
    except UserError as refusal:
        assert len(str(refusal)) < 1000 and "\n" not in str(refusal)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < megabytes * 2**20


def overwritten(original, places, pieces):
    def apply(edits):
        data = bytearray(original)
        for at, piece in edits:
            data[at : at + len(piece)] = piece
        return bytes(data[: len(original)])

    return st.lists(st.tuples(places, pieces), min_size=1, max_size=4).map(apply)


@st.composite
def with_one_value_changed(draw, value):
    """As JSON with one part, at any depth, replaced or left out."""
    if not (isinstance(value, dict | list) and value and draw(st.integers(0, 7))):
        return draw(JSON)
    copy, key = value.copy(), draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if draw(st.integers(0, 7)):
        copy[key] = draw(with_one_value_changed(value[key]))
    else:
        del copy[key]
    return copy


def signed(story):
    return story[:0x1C] + (sum(story[64 : 4 * word_at(story, 0x1A)]) & 0xFFFF).to_bytes(2) + story[0x1E:]


# The header, and the tables of objects, grammar and words.
TABLE_PLACES = st.integers(1, 63) | st.one_of(
    st.integers(at, at + 3000) for at in (word_at(STORY, n) for n in (8, 10, 14))
)
STORIES = overwritten(
    STORY,
    TABLE_PLACES,
    st.binary(min_size=1, max_size=4) | st.binary(min_size=1, max_size=2).map(lambda two: two * 999),
).map(signed)


def test_story_tables(fuzz):
    def attempt(data):
        with accepted_or_refused(), suppress(IndexError, ValueError):  # `Game` reports these two as unreadable tables.
            story = Story(data)
            assert len(read_templates(story, ObjectTable(story))) < 10_000

    fuzz(STORIES, attempt, 60)


def test_whole_stories(fuzz, tmp_path):
    def attempt(data):
        (tmp_path / "story.z5").write_bytes(data)
        with accepted_or_refused(256):
            TextGame(tmp_path / "story.z5")

    fuzz(STORIES, attempt, 3)


@pytest.mark.parametrize("opening", ["print 1 / zero;", "for (::) ;"])
def test_a_story_that_fails_as_it_starts_is_refused(compile_story, capfd, opening):
    path = compile_story(f"[ Initialise zero; {opening} ];")
    with pytest.raises(UserError, match=r"Cannot play .* (crashes the interpreter|before its first prompt)"):
        TextGame(path)
    assert capfd.readouterr() == ("", "")


def test_a_story_that_is_slow_to_start_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(startup_check, "DEADLINE_SECONDS", 0)
    (tmp_path / "story.z5").write_bytes(STORY + b"\0")
    with pytest.raises(UserError, match="takes 0 s to start"):
        TextGame(tmp_path / "story.z5")


def test_task_files(fuzz, tmp_path):
    def attempt(data):
        (tmp_path / "task.toml").write_bytes(data)
        with accepted_or_refused():
            assert 0 <= find_task(tmp_path / "task.toml").goal.x <= 255

    values = [
        "[]",
        "{}",
        "nan",
        "-1",
        "1979-05-27",
        "true",
        "9" * 5000,
        "[" * 5000,
        '"x"',
        f'"{"x" * 5000}"',
        "0x" + "f" * 5000,
    ]
    lines = TASK.splitlines()
    edits = st.tuples(
        st.sampled_from(lines), st.sampled_from(["{0}= {1}", "{1} = 1", "{0}.a = {1}"]), st.sampled_from(values)
    )
    changed = edits.map(lambda own: TASK.replace(own[0], own[1].format(own[0].partition("=")[0], own[2])).encode())
    fuzz(changed | overwritten(TASK.encode(), st.integers(0, len(TASK)), st.binary(max_size=3)), attempt, 300)


@pytest.mark.parametrize("name", ["config.json", "summary.json"])
def test_a_stored_run(fuzz, tmp_path, name):
    folder = RunFolder(shutil.copytree(STORED_RUN, tmp_path / "run"))
    report(folder.path)

    def attempt(contents):
        folder.write(name, contents)
        for read in (Config.stored_in, stories_of, lambda own: report(own.path)):
            with accepted_or_refused():
                read(folder)

    fuzz(with_one_value_changed(folder.read(name)), attempt, 150)


def test_the_stored_settings_of_a_hint_run(fuzz, tmp_path, atari):
    (tmp_path / "task.toml").write_text(TASK)
    (plan,) = hints.Config(task=str(tmp_path / "task.toml"), out=tmp_path / "run").plan()
    plan.folder.path.mkdir()
    plan.describe(plan.folder)

    def attempt(contents):
        plan.folder.write("config.json", contents)
        with accepted_or_refused():
            assert stored_run(plan.folder)[1].starts

    fuzz(with_one_value_changed(plan.folder.description()), attempt, 200)


def test_settings_that_do_not_fit_the_checkpoint_are_refused(tmp_path):
    folder = RunFolder(shutil.copytree(STORED_RUN.with_name("explore"), tmp_path / "run"))
    description = folder.description()
    description["settings"]["hidden_size"] = 8192
    folder.write("config.json", description)
    with pytest.raises(UserError, match="has been changed: the run's hidden_size was 8"):
        evaluate(folder.path)


def test_a_saved_state(fuzz):
    env = TextGame()
    env.reset()
    state = env.get_state()

    def attempt(contents):
        with accepted_or_refused():
            assert GameState.from_json(json.dumps(contents)).view.snapshot.ram

    fuzz(with_one_value_changed(json.loads(state.to_json())), attempt, 200)
    with pytest.raises(UserError, match="not a state of"):
        env.set_state(state._replace(view=state.view._replace(snapshot=state.view.snapshot._replace(ram=b""))))
