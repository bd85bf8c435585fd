import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from abstract_play import TextGame, UserError
from abstract_play.games import catalogue
from abstract_play.games.catalogue import SUITE, find_story


@pytest.fixture
def server(tmp_path, monkeypatch, bundled_bytes):
    """A mirror on loopback, where "zork1" is a copy of the bundled game. Yields its folder."""
    (mirror := tmp_path / "mirror").mkdir()
    (mirror / "zork1.z5").write_bytes(bundled_bytes)
    httpd = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mirror))
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(catalogue, "SUITE_URL", f"http://127.0.0.1:{httpd.server_port}/")
    monkeypatch.setitem(SUITE, "zork1", SUITE["zork1"]._replace(sha256=hashlib.sha256(bundled_bytes).hexdigest()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("ABSTRACT_PLAY_GAMES", raising=False)
    yield mirror
    httpd.shutdown()
    httpd.server_close()


def test_the_suite_has_57_games():
    assert len(SUITE) == 57


@pytest.mark.parametrize("typed", ["zork1", "Zork1", "zork1.z5", " ZORK1.Z5\n", "zork1.z3"])
def test_a_game_is_downloaded_once(server, bundled_bytes, typed):
    assert find_story(typed).path.read_bytes() == bundled_bytes
    (server / "zork1.z5").unlink()
    assert find_story(typed).path == catalogue.user_cache() / "games" / "zork1.z5"


@pytest.mark.parametrize(("content", "cause"), [(None, "HTTPError"), (b"<html>", "wrong checksum")])
def test_a_failed_download_leaves_nothing(server, content, cause):
    (server / "zork1.z5").unlink()
    if content:
        (server / "zork1.z5").write_bytes(content)
    with pytest.raises(UserError, match=f"Could not download .*{cause}"):
        find_story("zork1")
    assert not list(catalogue.user_cache().glob("games/*"))


def test_the_games_folder_comes_first_in_any_letter_case(server, monkeypatch):
    (server / "zork1.z5").rename(server / "ZORK1.Z5")
    monkeypatch.setenv("ABSTRACT_PLAY_GAMES", str(server))
    assert find_story("zork1").path == server / "ZORK1.Z5"


def test_another_story_under_a_suite_name_is_refused(server, monkeypatch, bundled_bytes):
    (server / "zork2.z5").write_bytes(bundled_bytes)
    monkeypatch.setenv("ABSTRACT_PLAY_GAMES", str(server))
    with pytest.raises(UserError, match="not the suite's zork2"):
        find_story("zork2")


@pytest.mark.parametrize(
    ("typed", "message"), [("pentarri", "Did you mean 'pentari'"), ("a/zork1.z5", "no story file")]
)
def test_unknown_games(typed, message):
    with pytest.raises(UserError, match=message):
        find_story(typed)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a Z-machine story"),
        (lambda data: b"<html>" * 99, "not a Z-machine story"),
        (lambda data: data * 9, "at most 512 KiB"),
        (lambda data: data[:5000], "has 5000 of its"),
        (lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:], "checksum is wrong"),
        (lambda data: data[:8] + b"\0\0" + data[10:], "header points outside"),
    ],
)
def test_damaged_stories_are_refused(tmp_path, bundled_bytes, damage, message):
    (path := tmp_path / "story.z5").write_bytes(damage(bundled_bytes))
    with pytest.raises(UserError, match=message):
        TextGame(path)


def test_a_story_needs_no_suffix_and_may_vanish(tmp_path, bundled_bytes):
    (path := tmp_path / "my story").write_bytes(bundled_bytes)
    env = TextGame(path)
    path.unlink()
    assert "Jetty" in env.reset()[0]["look"]
