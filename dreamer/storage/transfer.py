"""Starting from another run's weights: `init_from`, `init_parts` and `freeze`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dreamer.common.errors import UserError, suggest
from dreamer.config import Config
from dreamer.config.groups import BUILT_IN
from dreamer.config.schema import find_setting
from dreamer.storage import checkpoints, weights
from dreamer.storage.run_folder import differences, read_config

if TYPE_CHECKING:
    from dreamer.agents.base import Agent

# Both tables map a pattern of settings to a pattern of the variables that they concern.
# These settings change the function that weights compute, often without changing their shapes.
SAME_FUNCTION = {
    r"vector_transform|center_images|smooth_images|shrink_images|frame_stack": r".",
    r"rssm\.(act|norm|core|latents|blocks|discrete|layer_norm)": r"world_model\.rssm\.",
    r"encoder\.(act|norm|type)": r".*encoder\.",
    r"encoder\.pad": r".*encoder\.(?!mlp)",
    r"decoder\.(act|norm|type|sigmoid)": r"world_model\..*decoder\.",
    r"reward_head\.(act|norm|dist|limit)|reward_from_deter": r"world_model\.reward\.",
    r"discount_head\.(act|norm)": r"world_model\.discount\.",
    r"disagreement\.(act|norm)": r"curiosity\.",
    r"discriminator\.(act|norm)": r"imitation\.",
    r"(actor|critic|mpo|qrdqn|apex|ddpg|qtopt|on_policy)\.(act|norm|dist|limit)": r"behaviors\.",
}
# These change what weights are trained to predict. A part that goes on learning adapts, and a frozen one cannot.
SAME_TARGET = {
    r"discount": r"world_model\.discount\.|behaviors\.",
    r"clip_rewards|normalize_rewards": r"world_model\.reward|inputs\.reward|behaviors\.",
    r"rssm\.unimix": r"world_model\.rssm\.",
    r"action_repeat": r"world_model\.(rssm|reward|discount)\.|behaviors\.",
    r"\w+\.reward_scale|arrival_reward": r"behaviors\.",
}


def initialise(agent: "Agent") -> None:
    """Give the agent the weights of `init_from`, unless its settings would change what they mean."""
    config, source = agent.config, Path(agent.config.init_from).expanduser()
    theirs, variables = read_config(source), _transferred(config, agent.variables())
    if not variables:
        raise UserError("A model-free agent has no world model to start from. Use --init_parts agent.")
    frozen = [name for name in variables if any(_is_within(name, part) for part in config.freeze)]
    for key in differences(theirs, config):
        field = find_setting(key, BUILT_IN)
        if field is None or not all(when.holds(config) for when in field.when):
            continue
        trained = f"{source} was trained with {key} {theirs.get(key)}, not {config.get(key)}"
        if _first_concerned(SAME_FUNCTION, key, variables):
            raise UserError(f"{trained}, so its weights would compute something else. Use the same here.")
        if name := _first_concerned(SAME_TARGET, key, frozen):
            raise UserError(f"{trained}, and the frozen {name} would keep to that. Use the same, or let it learn.")
    weights.restore(
        agent, checkpoints.required(source), source, lambda name: bool(_transferred(config, {name: 0})), True
    )


def freeze(agent: "Agent") -> None:
    variables = _transferred(agent.config, agent.variables(aliases=True))
    for part in agent.config.freeze:
        found = [variable.ref() for name, variable in variables.items() if _is_within(name, part)]
        if not found:
            parts = {".".join(name.split(".")[:depth]) for name in variables for depth in (1, 2, 3)}
            raise UserError(f"Cannot freeze {part}: it is not among the parts of init_parts.{suggest(part, parts)}")
        agent.context.frozen.update(found)


def _transferred(config: Config, named: Mapping[str, Any]) -> dict[str, Any]:
    """The entries that `init_parts` covers. The state of the random generators is the new run's own."""
    prefix = "world_model." if config.init_parts == "world_model" else ""
    return {
        name: value
        for name, value in named.items()
        if name.startswith(prefix) and not name.startswith(("noise", "progress"))
    }


def _is_within(name: str, part: str) -> bool:
    return f"{name}.".startswith(f"{part}.")


def _first_concerned(table: Mapping[str, str], key: str, names: Iterable[str]) -> str | None:
    """The first of the variables' `names` that the setting `key` concerns."""
    patterns = [variables for settings, variables in table.items() if re.fullmatch(settings, key)]
    return next((name for name in names for pattern in patterns if re.match(pattern, name)), None)
