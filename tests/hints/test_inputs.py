import csv
import json
import pickle
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from abstract_play import UserError
from abstract_play.hints import Config, Goal, data, find_task
from abstract_play.hints.clips import read_clips

SAVED_AS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "capitals": str.upper,
    "empty rows": lambda text: "\n" + text.replace("\n", "  \n\n"),
}
TABLES_SAVED_AS = SAVED_AS | {
    "csv with a header": lambda text: "clip,text\n" + text.replace("\t", ',"').replace("\n", '",,\n') + ",,\n",
    "semicolons": lambda text: text.replace("\t", ";"),
    "columns swapped": lambda text: re.sub(r"(\S+)\t(.*)", r"\2\t\1", text),
    "sorted": lambda text: "\n".join(reversed(text.splitlines())),
}


def test_the_split_and_the_states_are_the_authors(expected):
    clips = read_clips()
    rows = list(csv.DictReader((expected / "clip_split.tsv").read_text().splitlines(), delimiter="\t"))
    for side, count in [("train", 4345), ("valid", 2170)]:
        described = clips.described[clips.split(validation=side == "valid")]
        names = {"{}/clip_{}.mp4".format(*clips.ids[clip]) for clip in described}
        assert len(described) == count
        assert names == {row["action_clip_id"] for row in rows if row["split"] == side}
    states = [json.loads(line) for line in (expected / "ssi_states.jsonl").read_text().splitlines()]
    wanted = [(bytes.fromhex(state["ram_hex"]), state["generated_hint"]) for state in states]
    assert list(zip(*data.stored_states(), strict=True)) == wanted


@pytest.mark.parametrize("form", TABLES_SAVED_AS)
def test_clips_read_the_same_however_they_were_saved(made_up, form):
    clean = read_clips()
    assert (clean.ids[0], clean.descriptions[0], clean.actions[0, 75]) == ((1256, 90), "walk to the left", 4)
    for path in [made_up / data.ACTIONS_FILE, made_up / data.DESCRIPTIONS_FILE]:
        path.write_text(TABLES_SAVED_AS[form](path.read_text()), newline="")
        path.rename(path.with_name(path.name.upper()))
    np.testing.assert_equal(read_clips(), clean)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (data.DESCRIPTIONS_FILE, lambda own: own[: len(own) // 2], "18 of its lines .* not 36"),
        (data.DESCRIPTIONS_FILE, lambda own: own.replace(b"left", b"right", 1), "rows differ"),
        (data.DESCRIPTIONS_FILE, lambda own: own.decode().encode("utf-16"), "as UTF-8"),
        (data.ACTIONS_FILE, lambda own: own[:-9], "rows differ"),
        (data.ACTIONS_FILE, lambda own: own * 999, "too large"),
        ("test_lang_data.pkl", lambda own: b"<html>", "checksum"),
        ("game_state_ckpts/ckpt-4-5.npy", lambda own: b"", "checksum"),
    ],
)
def test_damaged_data_says_what_to_fetch(made_up, name, damage, message):
    (made_up / name).write_bytes(damage((made_up / name).read_bytes()))
    with pytest.raises(UserError, match=f"{message}.*{data.url_of(name)}"):
        read_clips(), find_task(4)


def test_missing_data_is_downloaded_once(made_up, tmp_path, monkeypatch):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(data, "HOST", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        name, wanted = "game_state_ckpts/ckpt-3.npy", data.start_state("3")
        (served := tmp_path / "mirror" / data.url_of(name).removeprefix(data.HOST)).parent.mkdir(parents=True)
        contents = (made_up / name).read_bytes()
        (made_up / name).unlink()
        with pytest.raises(UserError, match=f"HTTPError.*Save it as {name} in .*ABSTRACT_PLAY_HINTS"):
            data.start_state("3")
        served.write_bytes(b"<html>")
        with pytest.raises(UserError, match="wrong checksum"):
            data.start_state("3")
        served.write_bytes(contents)
        assert data.start_state("3") == wanted
        server.shutdown()
    assert data.start_state("3") == wanted


def test_a_pickle_may_hold_arrays_and_nothing_else():
    assert data.unpickle(pickle.dumps({"a": np.arange(3)}, 3))["a"].tolist() == [0, 1, 2]
    for other in (print, np.load):
        with pytest.raises(pickle.UnpicklingError, match="not part of a NumPy array"):
            data.unpickle(pickle.dumps(other))


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_task_file_reads_the_same_however_it_was_saved(task_file, form):
    clean = find_task(task_file)
    assert (clean.name, clean.goal, clean.hint) == ("ladder", Goal(1, 77, 192), "take the ladder down")
    task_file.write_text(SAVED_AS[form](task_file.read_text()), newline="")
    assert find_task(f" {task_file}\n") == clean


def test_a_task_file_may_start_where_a_goal_does_or_from_ram(made_up, task_file):
    text, starts = task_file.read_text(), find_task(" 4 ").starts
    for start in ["4", f'"{starts[0].hex(" ").upper()}"']:
        task_file.write_text(text.replace('"new game"', start))
        assert find_task(task_file).starts == starts


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x = 77", "x = 777", "x must be between 0 and 255"),
        ("x = 77", "x = true", "x must be int"),
        ("x = 77", "", r"\[goal\] lacks x"),
        ("x = 77", "x = 77\nX = 7", "one key twice"),
        ("x = 77", "x = 77\ntolerence = 2", "but not 'tolerence'"),
        ("x = 77", "x = 77\nzero = 9\nnonzero = 9", "cannot be reached"),
        ("x = 77", "x: 77", "not TOML.*line 6"),
        ('"new game"', "16", "start must be"),
        ('"new game"', '"ab12"', "128 bytes of RAM"),
        ("take the ladder down", "?!", "1 to 64 words, not 0"),
        ("ladder", "ladder " * 62, "1 to 64 words, not 65"),
        ("ladder", "ladder" * 20_000, "larger than 64 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_task_file_says_what_to_mend(task_file, old, new, message):
    task_file.write_text(task_file.read_text().replace(old, new))
    with pytest.raises(UserError, match=f"ladder.toml.*{message}"):
        find_task(task_file)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: find_task(16), "no goal 16"),
        (lambda: find_task(4, hint=0), "hint must be between 1 and 3"),
        (lambda: find_task("nowhere.toml"), "no task file at"),
        (lambda: find_task("own.toml", hint=2), "its own hint"),
        (lambda: Config(method="dqn"), "method must be ppo or extlang or ssi or shuffled"),
        (lambda: Config(num_envs=5), "must divide"),
        (lambda: Config(rollout_steps=10**6), "at most 65,536"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises(UserError, match=message):
        call()
