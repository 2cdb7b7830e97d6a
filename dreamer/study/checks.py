"""Finding a study's mistakes before any of its runs starts."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence

from dreamer.config import Config
from dreamer.config.flags import parse_flags
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import make_env, standard_task
from dreamer.errors import UserError
from dreamer.run.build import check_names, fitting_behaviors
from dreamer.run.counters import Counters
from dreamer.run.data import check_sources
from dreamer.settings import affects_learning, load_config
from dreamer.storage import checkpoints
from dreamer.storage.folder import check_resumable
from dreamer.study.plan import Job

ENVIRONMENT = ("suite", "task", "render_size", "atari_grayscale", "dmc_camera", "gym_pixels", "env_kwargs.")


def checked_configs(jobs: Sequence[Job]) -> list[Config]:
    """Each job's config. Settings come first, since they are checked without TensorFlow."""
    first_seeds = {(job.label, job.task): job for job in reversed(jobs)}
    shared = {key: _config(job) for key, job in reversed(first_seeds.items())}
    configs = [shared[job.label, job.task].replace({"seed": job.seed, "logdir": str(job.folder)}) for job in jobs]
    for job, config in zip(jobs, configs, strict=True):
        with _naming(job):
            check_sources(config)
            check_resumable(job.folder, config)

    spaces: dict[str, Spaces] = {}
    twins: dict[str, Job] = {}
    for key, config in shared.items():
        job, env_key = first_seeds[key], repr([item for item in config.items() if item[0].startswith(ENVIRONMENT)])
        with _naming(job):
            if env_key not in spaces:
                with contextlib.closing(make_env(config, 0)) as env:
                    spaces[env_key] = env.spaces
            fitting_behaviors(config, spaces[env_key])
        learning = sorted(item for item in config.items() if affects_learning(item[0]) or item[0] in ("steps", "envs"))
        if (twin := twins.setdefault(repr(learning), job)) is not job:
            warnings.warn(f"{job.label} and {twin.label} have the same settings on {job.task}.", stacklevel=2)
    return configs


def is_finished(job: Job, config: Config) -> bool:
    meta = checkpoints.newest_meta(job.folder)
    return bool(meta) and Counters(config, meta, meta["agent_steps"], meta["seconds"]).finished()


def _config(job: Job) -> Config:
    with _naming(job):
        presets, config_file, overrides = parse_flags(job.flags())
        config = load_config(presets, overrides, config_file)
        check_names(config)
        return config.replace({"task": standard_task(config)})


@contextlib.contextmanager
def _naming(job: Job) -> Iterator[None]:
    """Point to the line of the setting that an error names, or else to that of the variant."""
    try:
        yield
    except UserError as error:
        words = [word.rstrip(".") for word in str(error).split()[:3]]
        origin = next((entry.origin for entry in reversed(job.settings) if entry.key in words), job.origin)
        raise UserError(f"{origin}{job.label} on {job.task}: {error}") from None
