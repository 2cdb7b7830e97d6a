"""The settings of a run as a whole: its budget, logging and schedule."""

import math

from dreamer.config import Settings, setting
from dreamer.config.ranges import NON_NEGATIVE, PATTERN, POSITIVE, SHARE
from dreamer.config.schema import When

WITH_TARGET = When("--target_return", lambda config: config.target_return < math.inf)
OFF_POLICY = When("learners that replay old data", lambda config: config.replay.pick != "queue")
WITHOUT_RATIO = When(
    "learners that replay old data, and train_ratio replaces it",
    lambda config: OFF_POLICY.holds(config) and not config.train_ratio,
)


class BudgetSettings(Settings):
    """Budget: the first that is reached ends the run"""

    steps: int = setting(100_000_000, "agent steps, prefill included", POSITIVE, operational=True)
    max_minutes: float = setting(
        0.0, "minutes over all launches, evaluations included; 0 is no limit", NON_NEGATIVE, operational=True
    )
    target_return: float = setting(math.inf, "stop once the latest training episodes average this", operational=True)
    target_episodes: int = setting(
        100, "how many episodes that average covers", POSITIVE, operational=True, when=WITH_TARGET
    )


class LogSettings(Settings):
    """Logging and saving"""

    save_every: float = setting(
        0.0,
        "seconds between checkpoints; 0 is under a minute, or what 1% of the time allows",
        NON_NEGATIVE,
        operational=True,
    )
    keep_checkpoints: int = setting(3, "checkpoints that are kept besides best.npz", POSITIVE, operational=True)
    log_every: int = setting(
        10_000, "agent steps between logs, which also come once a minute", POSITIVE, operational=True
    )
    eval_every: int = setting(100_000, "agent steps between evaluations", POSITIVE, operational=True)
    eval_eps: int = setting(1, "episodes per evaluation; 0 turns evaluation off", NON_NEGATIVE, operational=True)
    eval_time_limit: int = setting(
        0,
        "without a time_limit, cuts evaluation episodes; 0 cuts only those that seem endless",
        NON_NEGATIVE,
        operational=True,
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
    lr_decay_to: float = setting(1.0, "learning rates fall linearly to this fraction at the budget's end", SHARE)
