"""The settings of how the agent is computed."""

from dreamer.common.errors import UserError
from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import AUTO_FLAG, between, one_of

PRECISIONS = one_of("auto", "float32", "fast32", "bfloat16", "float16", **{"16": "float16", "32": "float32"})


class BackendSettings(Settings):
    """Computing"""

    device: str = setting(
        "auto", "auto trains on a GPU if one works; gpu refuses to use the CPU", one_of("auto", "gpu"), operational=True
    )
    devices: int = setting(
        1, "GPUs that share each batch; without GPUs, up to 8 virtual CPUs", between(1, 1024), operational=True
    )
    precision: str = setting(
        "auto", "of activations; fast32 is float32 with large products in bfloat16, on a CPU that has it", PRECISIONS
    )
    jit: bool = setting(True, "False runs eagerly, for debugging", operational=True)
    xla: str = setting(
        "auto",
        "auto uses XLA on a GPU, and on a CPU for long float32 runs without convolutions",
        AUTO_FLAG,
        operational=True,
    )
    fast: bool = setting(True, "False computes everything in its plain form", operational=True)

    def check(self, config: Config) -> None:
        if config.dataset.batch % self.devices:
            key = "envs" if config.replay.pick == "queue" else "dataset.batch"
            raise UserError(f"{key} ({config[key]}) must be a multiple of devices ({self.devices}).")
        if self.devices > 1 and not self.jit:
            raise UserError("Several devices need compiled updates. Debug with --jit False on one.")
