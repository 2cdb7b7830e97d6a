"""The settings of the task."""

from typing import Any

from dreamer.common.errors import UserError
from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import NON_NEGATIVE, POSITIVE, SHARE, at_least, between, one_of
from dreamer.config.schema import When

SUITES = ("atari", "dmc_vision", "dmc_proprio", "gym")
MAX_IMAGE_SIDE = 256
GRID_KINDS = ("pixels", "map", "ids", "binary")
KINDS = (*GRID_KINDS, "discrete", "vector", *(f"stacked_{kind}" for kind in GRID_KINDS))

ATARI = When("the atari suite", lambda config: config.suite == "atari")
DMC = When("the dm-control suites", lambda config: config.suite.startswith("dmc"))
GYM = When("the gym suite", lambda config: config.suite == "gym")


class TaskSettings(Settings):
    """Task"""

    suite: str = setting("auto", "auto goes by the task's prefix, atari_ or dmc_", one_of("auto", *SUITES))
    task: str = setting("", "a game, a dm-control task, a Gymnasium id or module:Id")
    seed: int = setting(0, "all random numbers of the run derive from it", NON_NEGATIVE)
    action_repeat: int = setting(1, "frames per agent step", POSITIVE)
    time_limit: int = setting(0, "agent steps per episode; 0 adds no limit", NON_NEGATIVE)
    render_size: tuple[int, ...] = setting(
        (64, 64), "height and width of frames; larger Gymnasium images are shrunk to it", between(8, MAX_IMAGE_SIDE)
    )
    atari_grayscale: bool = setting(True, "observe gray levels instead of colours", when=ATARI)
    atari_sticky: float = setting(0.25, "chance, per frame, that the previous action repeats", SHARE, when=ATARI)
    atari_noops: int = setting(30, "an episode starts with 1 to this many idle frames", NON_NEGATIVE, when=ATARI)
    atari_all_actions: bool = setting(False, "offer all 18 actions, not only those that the game uses", when=ATARI)
    atari_lives: bool = setting(False, "a lost life is an ending in training; scores are of whole games", when=ATARI)
    dmc_camera: int = setting(-1, "-1 picks camera 2 for quadruped and 0 otherwise", at_least(-1), when=DMC)
    dmc_shadow_size: int = setting(
        0, "0 is the task's own; 512 renders faster and changes about 0.2% of the pixels", NON_NEGATIVE, when=DMC
    )
    gym_pixels: bool = setting(False, "observe the frames of render() instead of the env's observation", when=GYM)
    env_kwargs: dict[str, Any] = setting({}, "arguments for a Gymnasium env: --env_kwargs.g 9.81", entries=object)
    infer_kinds: bool = setting(
        True, "tell ids, planes, maps and stacks apart; False reads all as pixels or vectors", hidden=True
    )
    read_text: bool = setting(True, "give the words of text observations to the networks", when=GYM, hidden=True)
    observation_kinds: dict[str, str] = setting(
        {}, "how a key is read: --observation_kinds.depth map", one_of("auto", *KINDS, "ignore"), entries=""
    )
    observation_classes: dict[str, tuple[int, ...]] = setting(
        {}, "classes in each channel of ids: --observation_classes.board 11 6 3", between(1, 16_384), entries=(1,)
    )
    discrete_actions: str = setting(
        "separate",
        "one head for each discrete part, or one choice among all combinations",
        one_of("separate", "joint"),
        when=GYM,
    )
    action_bounds: tuple[float, ...] = setting(
        (0.0, 0.0), "low and high for actions with infinite bounds; 0 0 gives none", between(-1e15, 1e15), when=GYM
    )
    action_mask: str = setting(
        "auto",
        "the observation or info key with the legal actions, or none; auto looks for action_mask",
        when=GYM,
    )
    logged: str = setting(
        "", "what a dataset has shown of the signals, as JSON; a run fills it in", operational=True, hidden=True
    )

    def check(self, config: Config) -> None:
        if len(self.render_size) != 2:
            raise UserError(f"render_size must be two numbers, not {len(self.render_size)}.")
        if self.env_kwargs and self.suite != "gym":
            raise UserError("env_kwargs is for the gym suite only.")
        if len(self.action_bounds) != 2 or (any(self.action_bounds) and self.action_bounds[0] >= self.action_bounds[1]):
            raise UserError("action_bounds must be two numbers, the lower one first.")
        for key in self.observation_classes:
            if self.observation_kinds.get(key, "auto") not in ("auto", "ids", "stacked_ids"):
                raise UserError(f"observation_classes.{key} is for ids, not for {self.observation_kinds[key]}.")
