"""The settings of the replay, and of the batches that are drawn from it."""

from collections.abc import Collection
from typing import Any

from dreamer.common.errors import UserError
from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import POSITIVE, SHARE, between, one_of
from dreamer.config.schema import When

BY_EPISODE = When("--replay.pick episodes", lambda config: config.replay.pick == "episodes")
BY_PRIORITY = When("--replay.pick priority", lambda config: config.replay.pick == "priority")
DATA_CAPACITY = 250_000  # Larger datasets are streamed through the replay, so it can stay small.


def on_data(config: Config) -> bool:
    """Whether the run learns from a dataset alone. It then has no environment, and keeps the data in its folder."""
    return config.offline and not config.episodes_from


class DatasetSettings(Settings):
    batch: int = setting(16, "windows in a batch", between(1, 65_536))
    length: int = setting(50, "rows in a window", between(2, 65_536))


class ReplaySettings(Settings):
    capacity: int = setting(2_000_000, "agent steps in memory", POSITIVE)
    max_gb: float = setting(8.0, "cap on what the replay holds in memory", POSITIVE)
    keep_files: bool = setting(True, "False deletes episode files once their rows have left memory", operational=True)
    pick: str = setting(
        "episodes",
        "draw episodes, rows, or recent rows more often; without a model rows, by priority or on-policy from a queue",
        one_of("episodes", "rows", "recent", "priority", "queue"),
    )
    prioritize_ends: bool = setting(True, "draw windows that end an episode more often", when=BY_EPISODE)
    prioritize_rewards: float = setting(
        0.0, "share of a world model's windows that are placed over a reward", between(0, 0.9)
    )
    alpha: float = setting(0.6, "the exponent that turns errors into priorities", SHARE, when=BY_PRIORITY)
    beta: float = setting(0.4, "the exponent of the importance weights", SHARE, when=BY_PRIORITY)
    states: bool = setting(False, "keep each row's latent state, and start a world model's windows from it")
    fresh_first: bool = setting(False, "serve each new window of a world model once before drawing old ones")


class DataSettings(Settings):
    """Replay"""

    dataset: DatasetSettings = setting(DatasetSettings())
    replay: ReplaySettings = setting(ReplaySettings())
    episodes_from: str = setting(
        "", "a run folder, a Minari id or a folder of .npz episodes that the replay starts with"
    )
    offline: bool = setting(False, "collect nothing; steps of the budget only pace the updates")

    def adjusted(self, config: Config, chosen: Collection[str]) -> dict[str, Any]:
        changes: dict[str, Any] = {}
        if on_data(config):
            changes["replay.capacity"] = min(self.replay.capacity, DATA_CAPACITY)
        if self.offline and self.replay.pick == "recent":  # The order of a dataset says nothing of its worth.
            changes["replay.pick"] = "rows"
        return {key: value for key, value in changes.items() if key not in chosen}

    def check(self, config: Config) -> None:
        replay = self.replay
        if self.offline and config.workers == "ray":
            raise UserError("An offline run collects nothing, so it has no use for --workers ray.")
        if config.agent == "dreamer":
            if replay.pick in ("priority", "queue"):
                raise UserError("Priorities and the queue are for model-free presets, such as real_apex and real_ppo.")
            if replay.prioritize_rewards and replay.pick == "episodes":
                raise UserError("replay.prioritize_rewards needs --replay.pick rows or recent.")
            return
        if replay.pick in ("episodes", "recent"):
            raise UserError("A model-free agent draws transitions. Set replay.pick to rows, priority or queue.")
        if replay.prioritize_rewards:
            raise UserError("replay.prioritize_rewards is for a world model. Use --replay.pick priority.")
        if replay.states or replay.fresh_first:
            raise UserError("replay.states and replay.fresh_first are for a world model.")
        if replay.pick == "queue":
            self._check_queue(config)

    def _check_queue(self, config: Config) -> None:
        if self.offline or self.episodes_from:
            raise UserError(
                "An on-policy learner cannot learn from old episodes. Use gail, or a learner such as real_mpo."
            )
        if config.workers == "ray":
            raise UserError(
                "Ray workers act on older weights, which an on-policy learner cannot use. Use --workers process."
            )
        if self.replay.capacity < (needed := config.envs * (self.dataset.length + config.frame_stack + 128)):
            raise UserError(f"replay.capacity must be at least {needed:,}, to hold a whole rollout.")
