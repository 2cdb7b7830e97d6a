"""From what a user asks for to the config of one run, with its folder and its label."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dreamer.common.errors import UserError
from dreamer.config import Config
from dreamer.config.groups import BUILT_IN
from dreamer.config.loading import load_config, preset_config
from dreamer.config.schema import find_setting
from dreamer.envs.suites import FACTORY_TASK, standard_task
from dreamer.storage.run_folder import check_name, default_label, default_logdir, read_config
from dreamer.storage.settings import PRESET_VERSION


def resolve(
    presets: Sequence[str], overrides: Mapping[str, Any], config_file: str | Path | None, named_task: bool = True
) -> Config:
    """The config for a command. `named_task` is False when a function makes the environment.

    Presets are retuned between releases. A command that resumes a run of an earlier release, or starts from its
    weights or episodes, gets that release's presets, so that it means what it meant then.
    """

    def under(version: int, **found: str) -> tuple[Config, Config]:
        """The config, and the one that the presets alone give."""
        config = load_config(presets, {"preset_version": version, **overrides, **found}, config_file)
        if named_task:
            config = config.replace({"task": standard_task(config)})
        else:
            _check_own_env(config)
        plain = preset_config(presets, config, config_file)
        folder = Path(config.logdir).expanduser() if config.logdir else default_logdir(config, presets, plain)
        label = config.label or default_label(config, presets, plain)
        return config.replace({"logdir": str(folder), "label": label}), plain

    version = PRESET_VERSION
    for earlier in range(1, PRESET_VERSION) if "preset_version" not in overrides else ():
        if stored := _stored_run(earlier, under):
            print(f"{stored} is a run of an earlier release, so the presets keep the values that they had then.")
            version = earlier
            break
    config, plain = under(version)
    check_name(folder := Path(config.logdir))
    if config.has_images == "auto" and os.path.isfile(folder / "config.yaml"):
        config, plain = under(version, has_images=read_config(folder).has_images)
    _warn_of_idle_settings(config, plain)
    return config


def _stored_run(version: int, under: Callable[[int], tuple[Config, Config]]) -> Path | None:
    """The run of that release which the command resumes or starts from, if it is read as that release would read it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            config, _ = under(version)
        folders = [Path(config[key]).expanduser() for key in ("logdir", "init_from", "episodes_from") if config[key]]
        stored = next((folder for folder in folders if (folder / "config.yaml").is_file()), None)
    except (UserError, OSError):  # The command is checked again, under the current presets.
        return None
    return stored if stored and read_config(stored).preset_version == version else None


def _check_own_env(config: Config) -> None:
    if config.suite != "gym":
        raise UserError("Your own environment needs the gym preset.")
    if config.task == FACTORY_TASK and not config.logdir:
        raise UserError("Give logdir=... or task='a name', so that runs on different environments stay apart.")


def _warn_of_idle_settings(config: Config, plain: Config) -> None:
    """Name each setting that the user has changed and that nothing in this run reads."""
    for key, value in config.items():
        field = find_setting(key, BUILT_IN) if value != plain.get(key) else None
        if field and (unmet := next((when for when in field.when if not when.holds(config)), None)):
            warnings.warn(f"{key} has no effect in this run: it is for {unmet.text}.", stacklevel=3)
