"""The clips of human play, the descriptions that people wrote of them, and the authors' split."""

import hashlib
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from abstract_play.hints import data
from abstract_play.hints.words import plain
from abstract_play.support.errors import UserError

CLIP_FRAMES, FRAMES_BETWEEN_CLIPS = 150, 50
# The number of rows and a checksum of what they say, so that a file which was only saved differently still passes.
CONTENTS = {
    data.ACTIONS_FILE: (2694, "e75c5b8d70e034c281dd148c270fa423bc12df38fd29e50c214516c96d132105"),
    data.DESCRIPTIONS_FILE: (6870, "12e5b3eb262b616008dd7725c837e0dda52356946251d43cd49bb31da87fa0ee"),
}
# The authors validate on the left of the pyramid, and train on its centre and right. For each video: the first and last
# clip of each stretch. A clip that crosses from one part to another is in neither.
_TRAINING = {
    249: [(54, 54), (58, 122), (127, 159), (166, 173)],
    275: [(25, 113), (117, 145)],
    281: [(42, 126), (130, 180), (184, 188), (192, 203)],
    283: [(26, 111), (115, 169), (173, 192), (196, 196)],
    300: [(23, 131), (135, 166), (177, 188)],
    324: [(42, 59), (63, 126), (130, 133)],
    546: [(153, 155), (169, 189)],
    559: [(146, 152)],
    563: [(101, 132), (136, 149), (153, 160), (164, 182)],
    658: [(32, 116), (120, 151)],
    958: [(31, 142), (146, 174)],
    1199: [(34, 91), (95, 130), (134, 144), (148, 150)],
    1256: [(88, 170)],
    1289: [(110, 152)],
    1340: [(48, 143)],
    1381: [(96, 171), (175, 212)],
    1383: [(94, 126)],
    1431: [(81, 100), (104, 159)],
    1458: [(131, 155)],
}
_VALIDATION = {
    249: [(39, 50)],
    275: [(149, 191), (196, 217)],
    283: [(200, 241), (245, 248)],
    300: [(170, 170)],
    324: [(26, 38)],
    546: [(39, 149), (159, 165)],
    559: [(41, 142)],
    563: [(36, 97)],
    1289: [(30, 106)],
    1381: [(31, 92)],
    1383: [(30, 90), (130, 144)],
    1431: [(27, 77)],
    1458: [(59, 127)],
    1473: [(83, 176)],
}
_CLIP_NAME = re.compile(r"(\d{1,9})[/\\](?:clip_(\d{1,9})|(\d{1,9})-\d{1,9})\.mp4", re.IGNORECASE)
ClipId = tuple[int, int]  # The video, and the clip's number in it.


class Clips(NamedTuple):
    """C clips and D descriptions."""

    ids: list[ClipId]  # [C]
    actions: np.ndarray  # [C, 150] One for each frame.
    descriptions: list[str]  # [D]
    described: np.ndarray  # [D] The index of each description's clip.

    def split(self, validation: bool) -> np.ndarray:
        """The indices of the descriptions on one side of the split."""
        stretches = _VALIDATION if validation else _TRAINING
        inside = [any(first <= clip <= last for first, last in stretches.get(video, ())) for video, clip in self.ids]
        return np.flatnonzero(np.array(inside)[self.described])


def read_clips() -> Clips:
    """Reads and checks the authors' two text files."""
    played = _rows(data.ACTIONS_FILE, lambda text: " ".join(re.findall(r"\d+", text)))
    written = _rows(data.DESCRIPTIONS_FILE, plain)
    indices = {clip: index for index, (clip, _) in enumerate(played)}
    actions = np.array([text.split() for _, text in played], np.uint8)
    return Clips(
        list(indices), actions, [text for _, text in written], np.array([indices[clip] for clip, _ in written])
    )


def fingerprint(rows: list[Any]) -> tuple[int, str]:
    """The number of rows, and a checksum of what they say."""
    return len(rows), hashlib.sha256(repr(rows).encode()).hexdigest()


def _rows(name: str, clean: Callable[[str], str]) -> list[tuple[ClipId, str]]:
    """Each row's clip and text, sorted. Rows that name no clip, such as headers, are passed over."""
    path = data.find(name)
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(f"Save {path} as UTF-8, or replace it with {data.url_of(name)}") from None
    rows = []
    for match in filter(None, map(_CLIP_NAME.search, lines)):
        video, number, first_frame = match.groups()
        text = clean(match.string[match.end() :]) or clean(match.string[: match.start()])
        rows.append(((int(video), int(number or int(first_frame) // FRAMES_BETWEEN_CLIPS)), text))
    rows.sort()
    count, expected = len(rows), CONTENTS[name][0]
    if count != expected:
        raise data.damaged(path, name, f"{count:,} of its lines name a clip, not {expected:,}")
    if fingerprint(rows) != CONTENTS[name]:
        raise data.damaged(path, name, "its rows differ from the published ones, or it has a further column")
    return rows
