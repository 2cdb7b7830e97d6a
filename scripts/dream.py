"""Record an agent beside its own dream: python scripts/dream.py RUN dream.gif

The dream starts from the agent's state, is told its actions, and sees no frame until it starts again.
"""

import argparse
import contextlib
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
from PIL import Image, ImageDraw

from dreamer import UserError, load_agent
from dreamer.api.trained import check_evaluation, write_video
from dreamer.common.errors import exit_status
from dreamer.envs.suites import make_env

SIDE, CAPTION, GAP = 192, 16, 4


def side_by_side(frames: dict[str, np.ndarray]) -> np.ndarray:
    canvas = Image.new("RGB", (len(frames) * (SIDE + GAP) - GAP, CAPTION + SIDE), "white")
    for index, (caption, frame) in enumerate(frames.items()):
        picture = Image.fromarray(frame.squeeze()).resize((SIDE, SIDE), Image.Resampling.NEAREST)
        canvas.paste(picture, (index * (SIDE + GAP), CAPTION))
        ImageDraw.Draw(canvas).text((index * (SIDE + GAP) + 2, 2), caption, "black")
    return np.asarray(canvas)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run folder of Atari, or of dm-control from pixels")
    parser.add_argument("video", type=Path, help="a .gif file")
    parser.add_argument("--horizon", type=int, default=15, help="steps in each dream; default: 15")
    parser.add_argument("--dreams", type=int, default=12, help="default: 12")
    flags = parser.parse_args()
    check_evaluation(1, flags.video, None, 0)
    if min(flags.horizon, flags.dreams) < 1 or flags.horizon * flags.dreams > 1000:
        raise UserError("--horizon and --dreams must be 1 or more, and give at most 1,000 steps.")
    agent, video = load_agent(flags.run, seed=0), list[np.ndarray]()
    if agent.config.suite not in ("atari", "dmc_vision"):
        raise UserError("This needs a run of Atari, or of dm-control from pixels.")

    with contextlib.closing(make_env(agent.config, 0)) as env:
        atari, row = agent.config.suite == "atari", env.reset()
        action, state = agent.act(row["image"] if atari else row)
        while len(video) < flags.horizon * flags.dreams and not row["is_last"]:
            start, actions, seen = state, [], list[np.ndarray]()
            while len(seen) < flags.horizon and not row["is_last"]:
                row = env.step(state.action)
                actions.append(action)
                seen.append(row["image"])
                action, state = agent.act(row["image"] if atari else row, state)
            dreamt = agent.imagine(start, actions).observations["image"]
            for step, (real, dream) in enumerate(zip(seen, dreamt, strict=True), 1):
                video.append(side_by_side({"Reality": real, f"Its dream, step {step}": dream}))
    write_video(flags.video, video)


if __name__ == "__main__":
    sys.exit(exit_status(main))
