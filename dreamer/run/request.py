"""From what a user asks for to the config of one run, with its folder and its label.

A stored config is the truth. Presets are retuned between releases, so a run that resumes takes nothing from them again.
Only what the user supplies is laid over it: flags, and the presets of their own file.
"""

import contextlib
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dreamer.common.errors import UserError
from dreamer.config import Config
from dreamer.config.entries import peek
from dreamer.config.groups import affects_learning, unmet_condition
from dreamer.config.loading import checked_config, unchecked_config
from dreamer.config.presets import in_order, kind_of
from dreamer.config.stacking import Request, built_in, stack
from dreamer.config.yaml_files import read_yaml
from dreamer.envs.suites import FACTORY_TASK, EnvFactory, make_env, standard_task
from dreamer.replay.settings import on_data
from dreamer.storage import migrate
from dreamer.storage.run_folder import check_name, default_label, default_logdir, differences
from dreamer.storage.stored_config import has_config, read_config

# A command whose presets differ from a stored run in any of these is not that run's, whatever its presets are called.
IDENTITY = ("suite", "agent", "behavior", "explore", "acting", "imitation", "recurrent", "objective")


def resolve(
    presets: str | Sequence[str],
    overrides: Mapping[str, Any],
    config_file: str | Path | None,
    factory: EnvFactory | None = None,
    data_name: str = "",
) -> Config:
    """The config for a command. With a `factory`, that function makes the environment.

    A run on data that have a name needs no `logdir`.
    """
    request = read_request(presets, overrides, config_file)
    logdir = peek(stack(request).entries, "logdir")
    folder = Path(logdir).expanduser() if logdir else _default_folder(request, factory, data_name)
    check_name(folder)
    stored = read_config(folder) if has_config(folder) else None
    if stored and (resumed := _resumed(request, stored)):
        request = resumed
        config = _with_task(checked_config(request), factory)
    else:
        request, auto = _seen_in_task(request, stored, factory)
        config = _with_task(checked_config(request, auto), factory)
    for key in _flags(config, request):
        if unmet := unmet_condition(key, config):
            warnings.warn(f"{key} has no effect in this run: it is for {unmet.text}.", stacklevel=3)
    return config.replace({"logdir": str(folder), "label": config.label or _label(config, request)})


def read_request(presets: str | Sequence[str], overrides: Mapping[str, Any], config_file: str | Path | None) -> Request:
    """A `config_file` that is a run's config.yaml takes the place of all presets."""
    path = Path(config_file).expanduser() if config_file else None
    if not (path and isinstance(read_yaml(path).get("format"), str)):
        return Request.of(presets, overrides, config_file)
    if presets:
        raise UserError(f"{path} holds every setting of a run, so it goes with flags and not with --configs.")
    stored = read_config(path.parent, path.name).replace({"logdir": "", "label": "", "allow_changes": False})
    return Request((), {}, (), stored).with_flags(overrides)


def _resumed(request: Request, stored: Config) -> Request | None:
    """The request on top of the stored config, unless it names other presets than those that began the run."""
    values = dict(stored) | {"allow_changes": False}
    if request.stored is None and (named := request.built_in_names()):
        asked, stacked = unchecked_config(request.with_flags({"has_images": stored.has_images})), stack(request)
        ablations = (entries for name, entries in stacked.by_preset.items() if kind_of(name, built_in()) == "ablation")
        telling = [*IDENTITY, *(entry.key for entries in ablations for entry in entries)]
        if stored.presets not in (tuple(named), migrate.UNKNOWN_PRESETS) or any(asked[k] != stored[k] for k in telling):
            return None
        # A whole command also says how this launch works, as by leaving out an earlier --max_minutes.
        kept = {"label", "presets", "has_images", *(entry.key for entry in stacked.entries)}
        values |= {key: asked[key] for key in asked if not affects_learning(key) and key not in kept}
    elif request.stored is not None:
        values = dict(request.stored) | {"label": stored.label}
    return request._replace(names=(*in_order(stored.presets, built_in()), *request.names), stored=values)


def _seen_in_task(
    request: Request, stored: Config | None, factory: EnvFactory | None
) -> tuple[Request, dict[str, Any]]:
    """Whether an ablation changes anything can depend on the task's images and actions, so the task is made once."""
    config = unchecked_config(request)
    if stored and config.has_images == "auto":
        request = request.with_flags({"has_images": stored.has_images})
    if on_data(config) or not any(kind_of(name, built_in()) == "ablation" for name in request.built_in_names()):
        return request, {}
    with contextlib.closing(make_env(_with_task(config, factory), 0, factory)) as env:
        spaces = env.spaces
    if config.suite == "gym" and config.has_images == "auto" and spaces.has_images:
        request = request.with_flags({"has_images": "true"})
    return request, {"actor_grad": "reinforce" if spaces.action.layout.choices else "dynamics"}


def _with_task(config: Config, factory: EnvFactory | None) -> Config:
    if on_data(config):
        if factory is not None:
            raise UserError(
                "This run learns from data alone. To go on in an environment, give a new logdir and "
                "init_from=RUN. To learn offline and evaluate in one, offline needs --episodes_from."
            )
        # The task is never made, so it is only a name, unless a suite has to know it for a later evaluation.
        task = config.task or FACTORY_TASK
        return config.replace(
            {"task": task if config.suite == "gym" or task == FACTORY_TASK else standard_task(config)}
        )
    if factory is None and config.task == FACTORY_TASK:
        raise UserError("This run's environment is made by a function. Pass it to dreamer.train_agent.")
    if factory is None:
        return config.replace({"task": standard_task(config)})
    if config.suite != "gym":
        raise UserError("Your own environment needs the gym preset.")
    if config.task == FACTORY_TASK and not config.logdir:
        raise UserError("Give logdir=... or task='a name', so that runs on different environments stay apart.")
    return config


def _flags(config: Config, request: Request) -> list[str]:
    """The settings that the flags have changed from what the presets alone give."""
    same = {key: config[key] for key in ("task", "suite", "has_images", *["offline"] * on_data(config))}
    plain, typed = unchecked_config(request._replace(flags=()).with_flags(same)), {flag.key for flag in request.flags}
    return [key for key in config if (key in plain or key in typed) and config[key] != plain.get(key, ...)]


def _label(config: Config, request: Request) -> str:
    flags = [key for key in sorted(_flags(config, request)) if affects_learning(key) and key != "seed"]
    names = request.canonical_names() if request.stored is None else ["stored", *in_order(config.presets, built_in())]
    return default_label(config, names, flags)


def _default_folder(request: Request, factory: EnvFactory | None, data_name: str) -> Path:
    config = _with_task(unchecked_config(request), factory)
    typed = {flag.key for flag in request.flags} - {"task"}

    def label_if_it_fits(folder: Path) -> str | None:
        with contextlib.suppress(UserError):
            stored = read_config(folder)
            return stored.label if typed.isdisjoint(differences(stored, config)) else None
        return None

    if on_data(config) and not data_name and config.task == FACTORY_TASK:
        raise UserError("Give logdir=..., so that runs on different data stay apart.")
    folder = default_logdir(config.replace({"task": data_name or config.task}), _label(config, request))
    return migrate.run_folder(folder, request.names, typed.union(_flags(config, request)), label_if_it_fits)
