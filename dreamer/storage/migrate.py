"""The one file that knows earlier formats. It turns what they stored into today's, in memory.

Reading a run never rewrites it. Resuming replaces config.yaml in one step, and adds checkpoints beside the old ones.
Every file names its own format, so a folder in which formats are mixed is whole too.
"""

import itertools
import os
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dreamer.config.groups import BUILT_IN
from dreamer.config.presets import in_order, kind_of, with_bases
from dreamer.config.stacking import built_in

UNKNOWN_PRESETS = ("unknown",)

# Settings

ADDED_IN_FORMAT_2 = {"encoder.pad": False, "infer_kinds": False, "discrete_actions": "joint", "action_mask": "none"}
SETTINGS_IN_FORMAT_1 = 240  # Without the entries of dicts.
NOW_AUTOMATIC = {"save_every": 600, "eval_time_limit": 10_000}  # Their former defaults.
DROPPED = ("preset_version", "rssm.ensemble", "actor.exact_gradient", "plan")
# Each learner had its own copy of what is now the section `learner`.
SECTIONS = {name: name for name in ("mpo", "qrdqn", "apex", "ddpg", "qtopt")}
SECTIONS |= dict.fromkeys(("a2c", "ppo", "trpo"), "on_policy")
MERGED = {
    r"(layers|units|act|norm|target_rate|reward_scale|opt\.\w+)": r"learner.\1",
    r"critic_opt\.(\w+)": r"learner.opt.\1",
    r"actor_opt\.lr": "learner.actor_lr",
    r"actor_opt\.(\w+)": r"learner.opt.\1",
    r"trace|gae_lambda": "discount_lambda",
}
FROZEN_NAMES = {
    r"^world_model\.rssm\.(?!prior_|posterior_|latents)": "world_model.rssm.core.",
    r"^(world_model\.(?:en|de)coder)\.(?=conv|hidden|input|output|from_|grid|stoch_hidden)": r"\1.image_nets.0.",
    r"^world_model\.projection": "world_model.objective.projection",
    r"^world_model\.reward_scaling\.": "world_model.reward_scaling.size.",
    r"^inputs\.": "",
}


def config(stored: Mapping[str, Any], version: int) -> dict[str, Any]:
    """The values of a config.yaml, by today's names. Settings that it lacks will take their defaults."""
    stored = {"pessimism": 0.0, **stored} if stored.get("offline") else stored  # Such a run learns on as it began.
    if version >= 3:
        return dict(stored)
    stored = {**(ADDED_IN_FORMAT_2 if version == 1 else {}), "read_text": False, **stored}
    values = {key: value for key, value in stored.items() if key not in DROPPED and not _merged_name(key)}
    values |= {key: 0 for key, default in NOW_AUTOMATIC.items() if values.get(key) == default}
    task, explorer = stored.get("behavior", ""), stored.get("explore_behavior")
    values |= _learner_values(stored, task)
    if stored.get("explore", "none") != "none" and explorer not in (None, "", task):
        own = {"discount_lambda": stored.get("discount_lambda", 0.95)} | _learner_values(stored, explorer)
        values |= {f"explore_settings.{key}": value for key, value in own.items()}
    if stored.get("actor.exact_gradient"):
        warnings.warn("This run had actor.exact_gradient. It learns on with the authors' gradient.", stacklevel=2)
    if stored.get("replay.prioritize_rewards") and stored.get("replay.pick") == "episodes":
        values["replay.pick"] = "rows"
    own_networks = ":" in str(stored.get("encoder.type")) + str(stored.get("decoder.type"))
    renames = {old: new for old, new in FROZEN_NAMES.items() if not (own_networks and "coder" in old)}
    freeze = tuple(_renamed(str(name), renames) for name in stored.get("freeze", ()))
    presets = _presets_in(str(stored.get("label", "")))
    return values | {"acting": "mppi" if stored.get("plan") else "auto", "freeze": freeze, "presets": presets}


def is_whole_without_checksum(stored: Mapping[str, Any], version: int) -> bool:
    """Format 1 has no checksum. Its keys are sorted, so `xla` is last, and the earliest files have no `agent`."""
    known = sum(key in BUILT_IN or key in DROPPED or bool(_merged_name(key)) for key in stored)
    return version == 1 and "xla" in stored and ("agent" not in stored or known >= SETTINGS_IN_FORMAT_1)


def _merged_name(key: str) -> str | None:
    section, _, name = key.partition(".")
    found = ((re.fullmatch(old, name), new) for old, new in MERGED.items() if section in SECTIONS.values())
    return next((match.expand(new) for match, new in found if match), None)


def _learner_values(stored: Mapping[str, Any], learner: str) -> dict[str, Any]:
    if learner not in SECTIONS:
        return {}
    values: dict[str, Any] = {}
    for key in sorted(stored):  # So a critic's optimiser comes after its actor's.
        if key.startswith(f"{SECTIONS[learner]}.") and (name := _merged_name(key)):
            if values.get(name, stored[key]) != stored[key]:
                warnings.warn(f"This run's actor learns on with its critic's {key}.", stacklevel=2)
            values[name] = stored[key]
    values.setdefault("learner.norm", "none" if SECTIONS[learner] in ("qtopt", "on_policy") else "first")
    act = values.get("learner.act", "elu")
    return values | {"learner.join_act": "relu" if act == "elu" else act}


def _presets_in(label: str) -> tuple[str, ...]:
    """Presets were not stored, but a label that the user did not choose begins with them."""
    names = [name for name in _parts_of_name(label)[0] if kind_of(name, built_in())]
    names = in_order(with_bases(names, built_in()), built_in())
    return tuple(names) if names and kind_of(names[0], built_in()) == "suite" else UNKNOWN_PRESETS


def _renamed(name: str, renames: Mapping[str, str]) -> str:
    for old, new in renames.items():
        name = re.sub(old, new, name)
    return name


# Variables

# From today's attribute paths to the shortened names of formats 1 and 2, which left out some attributes.
SHORTENINGS: dict[str, Any] = {
    r"\.rule\.(first|second)\.": r".\1.",
    r"(^world_model\.|\.first\.|\.second\.)objective\.": r"\1",
    r"\brssm\.core\.": "rssm.",
    r"\.image_nets\.(\d+)\.": lambda match: f".more_cnns.{int(match[1]) - 1}." if int(match[1]) else ".",
    r"\.hidden\.0\.norm\.": ".norm.",
    r"reward_scaling\.size\.": "reward_scaling.",
    r"^(scaling|reward_scaling)\.": r"inputs.\1.",
    r"^(behaviors\.\w+)\.inner\.": r"\1.",
}


def meta(stored: dict[str, Any]) -> dict[str, Any]:
    """The spaces of format 1 do not say how they were read."""
    if stored.get("format", 1) == 1 and isinstance(stored.get("spaces"), dict):
        reading = {key: value for key, value in ADDED_IN_FORMAT_2.items() if "." not in key}
        return {**stored, "spaces": {"reading": reading, **stored["spaces"]}}
    return stored


def checkpoint(
    arrays: Mapping[str, np.ndarray], meta: Mapping[str, Any], names: Collection[str], budget: int
) -> tuple[Mapping[str, np.ndarray], Mapping[str, Any]]:
    """A checkpoint's arrays under the `names` of today's agent, and its meta. `budget` is its run's `steps`."""
    if meta.get("format", 1) >= 3:
        return arrays, meta
    renamed = {}
    for name in names:
        if former := next((former for former in _former_names(name) if former in arrays), None):
            renamed[former] = name
    arrays = {renamed.get(name, name): array for name, array in arrays.items()}
    for scaling in (name.removesuffix("origin") for name in names if name.endswith(".origin") and name not in arrays):
        if f"{scaling}mean" in arrays:  # Readings were measured from 0, and clipped.
            arrays |= {f"{scaling}origin": np.zeros_like(arrays[f"{scaling}mean"]), f"{scaling}tail": np.array(0.0)}
    left_out = [name for name in names if ".sharpeners." in name]  # A new one leaves frames as they are.
    if meta.get("left_out"):
        left_out += [name.removesuffix("skipped_in_a_row") for name in names if name.endswith(".skipped_in_a_row")]
    meta = {**meta, "left_out": left_out}
    return {"progress": np.array(min(1, meta["agent_steps"] / budget), np.float32), **arrays}, meta


def _former_names(name: str) -> Iterator[str]:
    """A user's part may have an attribute that only looks like one of ours, so the fewest changes come first."""
    rules = [(old, new) for old, new in SHORTENINGS.items() if re.search(old, name)]
    for count in range(len(rules) + 1):
        yield from (_renamed(name, dict(some)) for some in itertools.combinations(rules, count))


# Folders


def run_folder(
    folder: Path, presets: Collection[str], flags: Collection[str], fits: Callable[[Path], str | None]
) -> Path:
    """`folder`, or the one that an earlier rule for names gave to the command with these `presets` and `flags`.

    Names had the presets in the order in which they were typed, and the text of any `env_kwargs`. `fits` gives the
    label of a run that has the command's values.
    """
    typed = {*"-".join(presets).split("-"), "defaults", ""}
    for other in sorted(folder.parent.parent.glob(f"*/{folder.name}")) if not folder.exists() else ():
        name = other.parent.name
        if {*_parts_of_name(name)[0], "defaults", ""} == typed and (label := fits(other)) is not None:
            # A long name is cut short, but the label has every flag, unless the user has chosen it.
            keys = _parts_of_name(label if label.partition("=")[0] == name.partition("=")[0] else name)[1]
            if {_merged_name(key) or key for key in keys} <= set(flags):
                return other
    return folder


def study_folder(folder: Path, spelled_out: Path) -> Path:
    """The folder of a study's variant, whose name had the text of any `env_kwargs` in it."""
    return spelled_out if os.path.isdir(spelled_out) and not os.path.isdir(folder) else folder


def _parts_of_name(name: str) -> tuple[list[str], list[str]]:
    """The presets and the keys of the flags in PRESET-PRESET-KEY=VALUE-KEY=VALUE."""
    presets, *rest = re.split(r"-([A-Za-z_][\w.]*)=", f"-{name}")
    return presets.split("-")[1:], rest[::2]
