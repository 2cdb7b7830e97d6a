"""Finding a study's mistakes before any of its runs starts."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Sequence

from dreamer.common.errors import UserError
from dreamer.config import Config
from dreamer.config.flags import parse_flags
from dreamer.config.groups import affects_learning
from dreamer.config.parts import check_names
from dreamer.config.yaml_files import Entry
from dreamer.envs.reading import Reading
from dreamer.envs.settings import TaskSettings
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import make_env
from dreamer.run.build import fitting_behaviors
from dreamer.run.counters import Counters
from dreamer.run.data import check_sources
from dreamer.run.request import resolve
from dreamer.storage import checkpoints
from dreamer.storage.run_folder import check_resumable, read_config
from dreamer.storage.settings import PRESET_VERSION
from dreamer.study.plan import Job

BUDGET = ("steps", "max_minutes", "envs")


def with_stored_presets(jobs: Sequence[Job]) -> list[Job]:
    """If an earlier release began this study, its runs that have not started get that release's presets too.

    Otherwise the seeds of one variant would differ in their settings. A run that has started keeps its own.
    """
    stored = (read_config(job.folder) for job in jobs if _has_started(job) and not _names_version(job))
    # A run that starts from an earlier release's weights or episodes has its presets for that reason alone.
    first = next((config for config in stored if not (config.init_from or config.episodes_from)), None)
    if first is None or first.preset_version == PRESET_VERSION:
        return list(jobs)
    print("# An earlier release began this study, so the presets keep the values that they had then.")
    pinned = Entry("preset_version", first.preset_version, jobs[0].origin)
    return [job if _has_started(job) else job._replace(settings=(pinned, *job.settings)) for job in jobs]


def checked_configs(jobs: Sequence[Job]) -> list[Config]:
    """Each job's config. Settings come first, since they are checked without TensorFlow."""
    configs, shared = [], dict[tuple, tuple[Job, Config]]()
    for job in jobs:
        with _naming(job):
            # Seeds share a config, unless their folders were written under different presets.
            stored = read_config(job.folder) if _has_started(job) else None
            key = job.label, job.task, stored and (stored.preset_version, stored.has_images)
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
    with contextlib.redirect_stdout(None):  # The study says once that it keeps earlier presets, not for each run.
        config = resolve(presets, overrides, config_file)
    check_names(config)
    return config


def _names_version(job: Job) -> bool:
    return any(entry.key == "preset_version" for entry in job.settings)


def _has_started(job: Job) -> bool:
    return os.path.exists(job.folder / "config.yaml")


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
