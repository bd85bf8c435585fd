import hashlib
import io
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from abstract_play.hints import clips, data
from abstract_play.hints.console import DOWN, LEFT, RIGHT, Console
from abstract_play.hints.generator import matching
from abstract_play.hints.generator import model as generator
from abstract_play.hints.goals import NEW_GAME, ROOM, X
from abstract_play.hints.layers.fitting import Recipe
from abstract_play.hints.ppo.settings import Ppo
from abstract_play.hints.reward_model import model as reward

PUBLISHED = os.environ.get("ABSTRACT_PLAY_HINTS")
WAYS = {LEFT: "walk to the left", RIGHT: "walk to the right", DOWN: "take the ladder down"}


@pytest.fixture(autouse=True, scope="session")
def needs_the_emulator(atari):
    pass


@pytest.fixture(autouse=True)
def no_data_unless_asked(monkeypatch):
    monkeypatch.setattr(data, "HOST", "http://127.0.0.1:1/")
    monkeypatch.delenv("ABSTRACT_PLAY_HINTS", raising=False)


@pytest.fixture
def published(monkeypatch):
    """The authors' files. Returns the folder of what a correct reader gets from them, which lies beside theirs."""
    if not PUBLISHED:
        pytest.skip("needs the authors' files in the folder that $ABSTRACT_PLAY_HINTS names")
    monkeypatch.setenv("ABSTRACT_PLAY_HINTS", PUBLISHED)
    return Path(PUBLISHED).parent / "expected"


@pytest.fixture
def expected(published):
    if not published.is_dir():
        pytest.skip(f"needs the expected values in {published}")
    return published


@pytest.fixture
def expected_tasks(expected):
    return json.loads((expected / "tasks.json").read_text())["tasks"]


@pytest.fixture(scope="session")
def ppo():
    """One size for every test, so that they share a compiled update."""
    return Ppo(rollout_steps=8, minibatches=2, epochs=2, memory_size=32)


@pytest.fixture(scope="session")
def made_up_files():
    """Stand-ins for the authors' files. Most starts are in the first room, and each clip holds one direction."""
    console = Console()
    console.start(NEW_GAME, 1)

    def old_state(x, room=1):
        ram = console.ale.getRAM()
        ram[X], ram[ROOM] = x, room
        return np.frombuffer(b"header M6532\x80\x00\x00\x00" + ram.astype("<u4").tobytes() + b"rest", np.uint8)

    np.save(start := io.BytesIO(), old_state(77))
    files = {name: start.getvalue() for name in data.SHA256 if name.endswith(".npy")}
    files["ssi.pkl"] = pickle.dumps(
        {np.int64(i): [old_state(74 + i, 1 if i % 3 else 4), WAYS[LEFT], []] for i in range(6)}, 3
    )
    files["test_lang_data.pkl"] = pickle.dumps([{"sentence": [*WAYS.values()][i // 3 % 3]} for i in range(45)], 3)
    played = [(video, clip, [*WAYS][clip % 3]) for video in (1256, 1473) for clip in range(90, 108)]
    actions = [((video, clip), " ".join(["0"] * 71 + [str(way)] * 8 + ["0"] * 71)) for video, clip, way in played]
    written = [((video, clip), WAYS[way]) for video, clip, way in played]
    files[data.ACTIONS_FILE] = "".join(f"{v}/clip_{c}.mp4  {text}\n" for (v, c), text in actions).encode()
    files[data.DESCRIPTIONS_FILE] = "".join(f"{v}/{50 * c}-{50 * c + 150}.mp4\t{t}\n" for (v, c), t in written).encode()
    return files, {data.ACTIONS_FILE: clips.fingerprint(actions), data.DESCRIPTIONS_FILE: clips.fingerprint(written)}


@pytest.fixture
def made_up(made_up_files, tmp_path, monkeypatch):
    """Makes the stand-ins pass for the authors' files, and returns their folder."""
    files, contents = made_up_files
    (tmp_path / "data/game_state_ckpts").mkdir(parents=True)
    for name, own in files.items():
        (tmp_path / "data" / name).write_bytes(own)
    monkeypatch.setattr(data, "SHA256", {name: hashlib.sha256(own).hexdigest() for name, own in files.items()})
    monkeypatch.setattr(clips, "CONTENTS", contents)
    monkeypatch.setattr(matching, "WALKS", 2)
    monkeypatch.setattr(reward, "RECIPE", Recipe(150, 16, 3e-3, 0.0))
    monkeypatch.setattr(generator, "RECIPE", Recipe(60, 8, 1e-2, 0.0))
    monkeypatch.setenv("ABSTRACT_PLAY_HINTS", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def task_file(tmp_path):
    """Down the first ladder of a new game, which needs no data."""
    path = tmp_path / "ladder.toml"
    path.write_text('hint = "take the ladder down"\nstart = "new game"\n\n[goal]\nroom = 1\nx = 77\ny = 192\n')
    return path
