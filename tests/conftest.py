import os
import shutil
import signal
import subprocess

import pytest

from abstract_play import UserError
from abstract_play.games import catalogue
from abstract_play.hints.console import require_extra


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, help="times that test_durability.py kills each kind of run")
    parser.addoption("--fuzz", type=int, default=1, help="multiplies the inputs that test_fuzz.py tries")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def no_real_downloads(monkeypatch):
    monkeypatch.setattr(catalogue, "SUITE_URL", "http://127.0.0.1:1/")


@pytest.fixture
def suite():
    """Returns a function from a suite game's name to its path, which skips the test if the game is not at hand."""

    def path_of(name):
        if not os.environ.get("ABSTRACT_PLAY_GAMES") or catalogue.stored_path(name) is None:
            pytest.skip(f"needs {name} in the folder that $ABSTRACT_PLAY_GAMES names")
        return str(catalogue.stored_path(name))

    return path_of


@pytest.fixture(scope="session")
def atari():
    """Skips a test of the hint agents where their emulator is missing, as on Python 3.15."""
    try:
        require_extra()
    except UserError as missing:
        pytest.skip(str(missing))


@pytest.fixture
def solution():
    outside = "north/take lantern/east/open chest/take key/west/north/west/take spyglass/east/north"
    inside = "open door with key/open door/north/switch lantern/down/take can/up/up/up/put can in beacon/light beacon"
    return f"{outside}/{inside}".split("/")


@pytest.fixture(scope="session")
def compile_story(tmp_path_factory):
    """Compiles Inform 6 source that follows the library's includes."""
    if shutil.which("inform6") is None:
        pytest.skip("needs the Inform 6 compiler and library")

    def build(body, constants="Constant MAX_SCORE 10;", grammar=""):
        folder = tmp_path_factory.mktemp("story")
        head = f'Constant Story "TEST"; Constant Headline "^"; {constants} Include "Parser"; Include "VerbLib";'
        (folder / "test.inf").write_text(f'{head}\n{body}\nInclude "Grammar";\n{grammar}\n')
        subprocess.run(["inform6", "-v5", "-~S", "test.inf"], cwd=folder, check=True, capture_output=True)
        return folder / "test.z5"

    return build


@pytest.fixture(scope="session")
def faulty_story(compile_story):
    """`spin` loops for ever. `divide` and `babble` would kill Frotz's process, and so does `crash`, as the sandbox
    gives up on it first. The search tries none of them."""
    return compile_story(
        """
        Object Hall "Hall" with description "A hall.", n_to Attic, has light;
        Object -> "coin" with name 'coin';
        Object -> "top" with name 'top', before [; Push: for (::) ; ];
        Object Attic "Attic" with description "An attic.", s_to Hall, has light;
        [ Initialise; location = Hall; ];
        """,
        grammar="""
        [ SpinSub; for (::) ; ];  Verb meta 'spin' * -> Spin;
        [ DivideSub zero; print 1 / zero; ];  Verb meta 'divide' * -> Divide;
        [ CrashSub; @verify ?Checked; .Checked; DivideSub(); ];  Verb meta 'crash' * -> Crash;
        Array letters --> 200;
        [ BabbleSub at; for (: at < 200 : at++) letters-->at = $18C6; print (address) letters; ];
        Verb meta 'babble' * -> Babble;
        """,
    )


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_works():
    """A shell starts a background job with Ctrl-C ignored, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
