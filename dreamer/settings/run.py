"""The settings of a run as a whole: its budget, folder, logging and schedule."""

import math

from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import AUTO_FLAG, NON_NEGATIVE, PATTERN, POSITIVE, SHARE, between, one_of
from dreamer.config.schema import When
from dreamer.errors import UserError

PRESET_VERSION = 2

WITH_SOURCE = When("--init_from", lambda config: bool(config.init_from))
WITH_TARGET = When("--target_return", lambda config: config.target_return < math.inf)
OFF_POLICY = When("learners that replay old data", lambda config: config.replay.pick != "queue")
WITHOUT_RATIO = When(
    "learners that replay old data, and train_ratio replaces it",
    lambda config: OFF_POLICY.holds(config) and not config.train_ratio,
)


class BudgetSettings(Settings):
    """Budget: the first that is reached ends the run"""

    steps: int = setting(100_000_000, "agent steps, prefill included", POSITIVE, operational=True)
    max_minutes: float = setting(0.0, "summed over launches; 0 is no limit", NON_NEGATIVE, operational=True)
    target_return: float = setting(math.inf, "stop once the latest training episodes average this", operational=True)
    target_episodes: int = setting(
        100, "how many episodes that average covers", POSITIVE, operational=True, when=WITH_TARGET
    )


class FolderSettings(Settings):
    """Run folder"""

    logdir: str = setting("", "by default under logdir/, named by task, presets, flags and seed", operational=True)
    label: str = setting("", "what reports call this run; by default its presets and flags", operational=True)
    allow_changes: bool = setting(False, "resume although settings that affect learning differ", operational=True)
    preset_version: int = setting(
        PRESET_VERSION,
        "the release whose presets are used; a stored run keeps its own",
        between(1, PRESET_VERSION),
        operational=True,
        earlier=1,
    )
    has_images: str = setting(
        "auto", "whether the presets' `for images:` blocks apply; auto looks at the task", AUTO_FLAG, operational=True
    )
    save_every: float = setting(600.0, "seconds between checkpoints", POSITIVE, operational=True)
    keep_checkpoints: int = setting(3, "besides the best by evaluation", POSITIVE, operational=True)
    init_from: str = setting("", "a run folder whose weights this run starts from")
    init_parts: str = setting("world_model", "which of its weights", one_of("world_model", "agent"), when=WITH_SOURCE)
    freeze: tuple[str, ...] = setting((), "parts of init_from that stay fixed, such as world_model.encoder")

    def check(self, config: Config) -> None:
        if self.freeze and not self.init_from:
            raise UserError("freeze needs init_from: frozen parts would keep their random weights.")


class LogSettings(Settings):
    """Logging"""

    log_every: int = setting(10_000, "agent steps; and at least once a minute", POSITIVE, operational=True)
    eval_every: int = setting(100_000, "agent steps", POSITIVE, operational=True)
    eval_eps: int = setting(1, "episodes per evaluation; 0 turns evaluation off", NON_NEGATIVE, operational=True)
    eval_time_limit: int = setting(
        10_000, "without a time_limit, cuts evaluation episodes that might never end", POSITIVE, operational=True
    )
    log_keys_video: tuple[str, ...] = setting(
        ("image",), "image keys to record; without a match, the first image or else render()", operational=True
    )
    log_keys_sum: str = setting("^$", "observation and info keys to sum over each episode", PATTERN, operational=True)
    log_keys_mean: str = setting("^$", "observation and info keys to average", PATTERN, operational=True)
    log_keys_max: str = setting("^$", "observation and info keys whose maximum is logged", PATTERN, operational=True)
    wandb: str = setting("", "also log to this project of Weights & Biases", operational=True)
    mlflow: str = setting("", "also log to this experiment of MLflow, at MLFLOW_TRACKING_URI", operational=True)


class ScheduleSettings(Settings):
    """Schedule"""

    prefill: int = setting(10_000, "random steps before learning", NON_NEGATIVE)
    pretrain: int = setting(1, "updates before the agent first acts", NON_NEGATIVE)
    train_every: int = setting(5, "agent steps between rounds of updates", POSITIVE, when=WITHOUT_RATIO)
    train_steps: int = setting(1, "updates in a round", NON_NEGATIVE, when=WITHOUT_RATIO)
    train_ratio: float = setting(
        0.0,
        "replayed rows per agent step; above 0, it replaces train_every and train_steps",
        NON_NEGATIVE,
        when=OFF_POLICY,
    )
    lr_decay_to: float = setting(1.0, "learning rates fall linearly to this fraction at `steps`", SHARE)
