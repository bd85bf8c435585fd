"""The user's cache folder, and downloads with pinned checksums."""

import atexit
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import pooch

from abstract_play.support.errors import UserError
from abstract_play.support.printing import say_once


def user_cache() -> Path:
    """This package's folder in the user's cache, which may not exist yet."""
    return Path(pooch.os_cache("abstract-play"))


def writable_cache() -> Path:
    """The user's cache folder or, if the home is read-only, a temporary one that lasts as long as this process."""
    try:
        user_cache().mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=user_cache()).close()
    except OSError:
        say_once(f"{user_cache()} cannot be written, so nothing is kept between calls. XDG_CACHE_HOME moves it.")
        return Path(_temporary_cache().name)
    return user_cache()


@cache
def _temporary_cache() -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="abstract-play-", delete=False)
    atexit.register(folder.cleanup)
    return folder


def download(url: str, sha256: str, path: Path, remedy: str) -> Path:
    """Fetches `url` to `path`. A failure leaves nothing there, and its message ends with `remedy`."""
    # Without this, a failure would print two lines.
    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", path.name, path.parent))
    except OSError as error:
        cause = type(error).__name__
    except ValueError:
        cause = "wrong checksum"
    finally:
        logger.setLevel(level)
    raise UserError(f"Could not download {url} ({cause}). {remedy}")
