"""Finding a study's mistakes before any of its runs starts."""

import contextlib
import functools
import warnings
from collections.abc import Iterator, Sequence

from dreamer.common.errors import UserError
from dreamer.config import Config
from dreamer.config.flags import parse_flags
from dreamer.config.groups import affects_learning
from dreamer.config.loading import unchecked_config
from dreamer.config.parts import check_names
from dreamer.config.stacking import Request
from dreamer.envs.reading import Reading
from dreamer.envs.settings import TaskSettings
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import make_env
from dreamer.run.build import fitting_behaviors
from dreamer.run.counters import Counters
from dreamer.run.data import check_sources
from dreamer.run.request import resolve
from dreamer.storage import checkpoints
from dreamer.storage.run_folder import check_resumable, differences
from dreamer.storage.stored_config import CONFIG, has_config, read_config
from dreamer.study.plan import Job

BUDGET = ("steps", "max_minutes", "envs")


def with_stored_settings(jobs: Sequence[Job]) -> list[Job]:
    """If today's presets differ from what a variant's first seed began with, its other seeds take that run's config."""
    begun = {(job.label, job.task): job for job in reversed(jobs) if has_config(job.folder)}

    @functools.cache
    def differs(label: str, task: str) -> bool:
        with _naming(job := begun[label, task]), warnings.catch_warnings(action="ignore"):
            stored = read_config(job.folder)
            presets, config_file, overrides = parse_flags(job.flags())
            request = Request.of(
                presets, overrides | {"task": stored.task, "has_images": stored.has_images}, config_file
            )
            return bool(differences(stored, unchecked_config(request)))

    def matched(job: Job) -> Job:
        if (job.label, job.task) not in begun or has_config(job.folder) or not differs(job.label, job.task):
            return job
        return job._replace(presets=(f"--config_file={begun[job.label, job.task].folder / CONFIG}",))

    return list(map(matched, jobs))


def checked_configs(jobs: Sequence[Job]) -> list[Config]:
    """Each job's config. Settings come first, since they are checked without TensorFlow."""
    configs, shared = [], dict[tuple, tuple[Job, Config]]()
    for job in jobs:
        with _naming(job):
            key = job.label, job.task, job.folder if has_config(job.folder) else None  # New seeds share a config.
            if key not in shared:
                shared[key] = job, _config(job)
            configs.append(shared[key][1].replace({"seed": job.seed, "logdir": str(job.folder)}))
            check_sources(configs[-1])
            check_resumable(job.folder, configs[-1])

    spaces: dict[str, Spaces] = {}
    twins: dict[str, Job] = {}
    for job, config in shared.values():
        # Runs that agree on the task and on how it is read are checked against one environment.
        env_key = repr((TaskSettings.of(config.replace({"seed": 0})), Reading.of(config)))
        with _naming(job):
            if env_key not in spaces:
                with contextlib.closing(make_env(config, 0)) as env:
                    spaces[env_key] = env.spaces
            fitting_behaviors(config, spaces[env_key])
        learning = {key: config[key] for key in sorted(config) if affects_learning(key) or key in BUDGET}
        if (twin := twins.setdefault(repr(learning | {"seed": 0}), job)).label != job.label:
            warnings.warn(f"{job.label} and {twin.label} have the same settings on {job.task}.", stacklevel=2)
    return configs


def is_finished(job: Job, config: Config) -> bool:
    meta = checkpoints.newest_meta(job.folder)
    return bool(meta) and Counters(config, meta, meta["agent_steps"], meta["seconds"]).finished()


def _config(job: Job) -> Config:
    """The config that the job's own process will arrive at."""
    presets, config_file, overrides = parse_flags(job.flags())
    config = resolve(presets, overrides, config_file)
    check_names(config)
    return config


@contextlib.contextmanager
def _naming(job: Job) -> Iterator[None]:
    """Point to the line of the setting that an error names, or else to that of the variant."""
    try:
        yield
    except UserError as error:
        if any(str(error).startswith(entry.origin) for entry in job.settings):
            raise
        words = [word.rstrip(".") for word in str(error).split()[:3]]
        origin = next((entry.origin for entry in reversed(job.settings) if entry.key in words), job.origin)
        raise UserError(f"{origin}{job.label} on {job.task}: {error}") from None
