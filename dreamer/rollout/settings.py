"""The settings of where environments step."""

from dreamer.common.errors import UserError
from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import NON_NEGATIVE, POSITIVE, between, one_of
from dreamer.config.schema import When

RAY = When("--workers ray", lambda config: config.workers == "ray")
THREAD = When("--workers thread", lambda config: config.workers == "thread")


class RaySettings(Settings):
    address: str = setting("", "a cluster to join, such as auto or HOST:6379; empty starts one here", operational=True)
    envs_per_worker: int = setting(1, "", POSITIVE, operational=True)
    steps: int = setting(
        32, "steps per environment between two deliveries of rows and weights", between(1, 10_000), operational=True
    )
    cpus: float = setting(1.0, "reserved for each worker", NON_NEGATIVE, operational=True)


class WorkerSettings(Settings):
    """Workers"""

    envs: int = setting(1, "environments that step side by side", between(1, 4096), operational=True)
    workers: str = setting("inline", "where they step", one_of("inline", "process", "ray", "thread"), operational=True)
    worker_timeout: float = setting(300.0, "seconds until a silent worker counts as hung", POSITIVE, operational=True)
    thread_steps: int = setting(
        32, "steps per environment between two copies of the weights", between(1, 10_000), operational=True, when=THREAD
    )
    ray: RaySettings = setting(RaySettings(), when=RAY)

    def check(self, config: Config) -> None:
        if self.workers == "thread" and config.replay.pick == "queue":
            raise UserError(
                f"--workers thread acts on older weights, which the on-policy learner {config.behavior} cannot use. "
                "Use --workers process."
            )
