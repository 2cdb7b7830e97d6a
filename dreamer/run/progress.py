"""What the terminal shows while a run trains."""

import shlex
import sys
import time
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from dreamer.backend.device import Device
from dreamer.config import Config

if TYPE_CHECKING:
    from dreamer.agents.base import Agent

BAR_SECONDS, LINE_SECONDS, WINDOW_SECONDS, DAY = 0.2, 30, 300, 86_400


def summary(agent: "Agent", device: Device, folder: Path, data: str = "") -> str:
    config, spaces = agent.config, agent.spaces
    learner = [config.behavior, "in imagination" if config.agent == "dreamer" else "model-free"]
    learner += [f"rewarded by {config.imitation}"] if config.imitation != "none" else []
    learner += ["offline"] if config.offline else []
    minutes = f" or {config.max_minutes:g} minutes" if config.max_minutes else ""
    envs = f"{config.envs} envs" if config.envs > 1 else "1 env"
    lines = {
        **({"Data": data} if data else {"Task": f"{config.task} ({config.suite}), {envs}, seed {config.seed}"}),
        **spaces.describe(),
        "Learner": ", ".join(learner),
        "Device": f"{device.name}, {device.precision}{', XLA' if device.xla else ''}",
        "Parameters": ", ".join(f"{name} {count:,}" for name, count in agent.parameter_counts().items()),
        "Budget": f"{config.steps:,} agent steps ({config.steps * config.action_repeat:,} frames){minutes}",
        "Run folder": str(folder),
        "Watch": shlex.join(["tensorboard", "--logdir", str(folder)]),
    }
    if agent.no_video_reason and config.log_keys_video:
        lines["Videos"] = agent.no_video_reason
    width = max(map(len, lines)) + 2
    return "\n".join(name.ljust(width) + text.replace("\n", "\n" + " " * width) for name, text in lines.items())


def duration(seconds: float) -> str:
    for unit, size in (("days", DAY), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


class Progress:
    """A bar on a terminal, and plain lines elsewhere."""

    def __init__(self, config: Config, on_gpu: bool) -> None:
        self._config = config
        self._advised = on_gpu  # Whether there is no need to say that a CPU is too slow for this run.
        self._bar = None
        if sys.stdout.isatty():
            layout = "{percentage:3.0f}%|{bar:12}| {desc}"
            self._bar = tqdm(total=config.steps, file=sys.stdout, bar_format=layout, dynamic_ncols=True)
        self._marks: deque[tuple[float, int]] = deque()
        self._phase, self._shown = "", 0.0
        self.latest_return: float | None = None

    def say(self, text: str) -> None:
        try:
            tqdm.write(text, file=sys.stdout)
            sys.stdout.flush()
        except BrokenPipeError:  # The reader has left, as `head` does, so the run saves and ends.
            raise
        except OSError:  # The terminal has hung up, or a log file's disk is full. That must not keep it from saving.
            pass

    def show(self, phase: str, agent_steps: int, seconds_left: float) -> None:
        now = time.monotonic()
        if phase != self._phase:  # The prefill's rate says nothing about training's.
            self._phase, self._marks, self._shown = phase, deque(), now - LINE_SECONDS + 10
        if self._marks and now - self._marks[-1][0] < BAR_SECONDS:
            return
        self._marks.append((now, agent_steps))
        while len(self._marks) > 2 and now - self._marks[0][0] > WINDOW_SECONDS:
            self._marks.popleft()
        text = f"{phase} {agent_steps:,}/{self._config.steps:,} agent steps{self._outlook(phase, seconds_left)}"
        if self.latest_return is not None:
            text += f", return {self.latest_return:.6g}"
        if self._bar is not None:
            self._bar.n = min(agent_steps, self._config.steps)
        self._status(text)

    def evaluating(self, step: int) -> None:
        self._marks.clear()  # A pause in training says nothing about its rate.
        self._status(f"evaluating, step {step:,}")

    def _status(self, text: str) -> None:
        """Replace the bar's text, or print it now and then."""
        now = time.monotonic()
        if now - self._shown >= (LINE_SECONDS if self._bar is None else BAR_SECONDS):
            self._shown = now
            self.say(text) if self._bar is None else self._bar.set_description_str(text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.leave = False
            self._bar.close()

    def _outlook(self, phase: str, seconds_left: float) -> str:
        config, (then, before), (now, steps) = self._config, self._marks[0], self._marks[-1]
        if steps == before:
            return ""
        rate = (steps - before) / (now - then)
        if phase == "prefill":
            return f", {rate:,.0f}/s"
        left = min((config.steps - steps) / rate, max(0, seconds_left))
        if left > 2 * DAY and now - then > 20 and not self._advised:
            self._advised = True
            self.say(
                f"On this CPU the run will take about {duration(left)}. Use a GPU, or add the `small` preset, "
                "which learns on a laptop."
            )
        return f", {rate:,.1f}/s, {duration(left)} left"
