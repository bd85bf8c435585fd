"""Pictures: H's hints beside their frames, and an episode as a GIF."""

import os
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from abstract_play.hints import data
from abstract_play.hints.config import stored_run
from abstract_play.hints.console import ACTIONS, SCREEN, Console
from abstract_play.hints.env import HintTask
from abstract_play.hints.generator import pairs
from abstract_play.hints.generator.matching import HELD_OUT_ROOMS
from abstract_play.hints.generator.model import write_hints
from abstract_play.hints.goals import ROOM
from abstract_play.hints.layers.fitting import Model
from abstract_play.hints.ppo.update import compiled, with_run_axis
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent
from abstract_play.support.errors import UserError
from abstract_play.support.validation import checked

_SIZE = (2 * SCREEN[1], SCREEN[0])  # The console's pixels are twice as wide as they are tall.
_COLUMNS, _HINTS, _MARGIN = 2, 3, 8


def draw_hints(model: Model, out: Path, states: int = 8) -> list[list[str]]:
    """Draws stored states in the held-out rooms, each beside three hints for it. Returns the hints."""
    held_out = [start for start in data.stored_states()[0] if start[ROOM] in HELD_OUT_ROOMS]
    states = checked("states", states, int, {"states": (1, len(held_out))})
    starts, console = held_out[:: len(held_out) // states][:states], Console()
    hints = write_hints(model, pairs.first_frames(console, starts), _HINTS)
    width, height = 2 * _SIZE[0], _SIZE[1] + _MARGIN
    page = Image.new("RGB", (_COLUMNS * width, -(-states // _COLUMNS) * height), "white")
    for index, (start, written) in enumerate(zip(starts, hints, strict=True)):
        console.start(start, pairs.SETTLING_FRAMES)
        left, top = index % _COLUMNS * width, index // _COLUMNS * height
        page.paste(_screen(console.ale.getScreenRGB()), (left, top))
        _write(page, (left + _SIZE[0] + _MARGIN, top), "\n\n".join(map(_wrapped, written)), "black")
    page.save(out, "PNG")
    return hints


def record_episode(run: str | os.PathLike[str], out: Path, seed: int = 0) -> dict[str, Any]:
    """Plays one episode with a run's latest policy, sampling its actions, and saves it as a GIF."""
    folder, seed = RunFolder(run), checked("seed", seed, int, {"seed": (0, np.inf)})
    config, task = stored_run(folder)
    check_target(out, ".gif")
    weights, (act, _) = with_run_axis(saved_agent(folder)["learner"]["params"]), compiled(config.ppo)
    env, random = HintTask(task, max_moves=config.max_moves), np.random.default_rng([seed, 1])
    frame, info = env.reset(seed=seed)
    memory, screens, ended = np.zeros((1, 1, config.memory_size), np.float32), [env.render()], False
    while not ended:
        outputs, memory = act(weights, frame[None, None], memory, np.zeros((1, 1), bool))
        action = int((np.asarray(outputs)[0, 0, :ACTIONS] + random.gumbel(size=ACTIONS)).argmax())
        frame, reward, terminated, truncated, info = env.step(action)
        screens.append(env.render())
        ended = terminated or truncated

    caption = _wrapped(task.hint)
    page = Image.new("RGB", (_SIZE[0], _SIZE[1] + 20 * (caption.count("\n") + 1) + _MARGIN))
    _write(page, (_MARGIN, _SIZE[1]), caption, "white")

    def captioned(screen: np.ndarray) -> Image.Image:
        page.paste(_screen(screen))
        return page.quantize(method=Image.Quantize.FASTOCTREE)

    durations = [1000 // env.metadata["render_fps"]] * (len(screens) - 1) + [1000]
    first = captioned(screens[0])
    first.save(out, "GIF", save_all=True, append_images=map(captioned, screens[1:]), duration=durations, loop=0)
    return {"success": bool(reward), "moves": info["moves"]}


def check_target(out: Path, suffix: str) -> None:
    """Refuses a path that is not for a picture, before the work, so that a slip cannot replace some other file."""
    if out.suffix.lower() != suffix:
        raise UserError(f"The picture's name must end in {suffix}, unlike {out}.")
    if not out.parent.is_dir():
        raise UserError(f"There is no folder {out.parent} to write {out.name} in.")


def _screen(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels).resize(_SIZE, Image.Resampling.NEAREST)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 42)


def _write(page: Image.Image, corner: tuple[int, int], text: str, colour: str) -> None:
    ImageDraw.Draw(page).multiline_text(corner, text, colour, ImageFont.load_default(14))
