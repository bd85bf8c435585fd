"""The user's cache folder, and downloads with pinned checksums."""

from pathlib import Path

import pooch

from abstract_play.errors import UserError


def user_cache() -> Path:
    return Path(pooch.os_cache("abstract-play"))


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
