"""Starting from another run's weights: `init_from`, `init_parts` and `freeze`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from dreamer.common.errors import UserError, suggest
from dreamer.config import Config
from dreamer.config.groups import unmet_condition
from dreamer.config.sharing import shown
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import FACTORY_TASK
from dreamer.replay.settings import on_data
from dreamer.storage import checkpoints, weights
from dreamer.storage.run_folder import differences, task_differences
from dreamer.storage.stored_config import read_config

if TYPE_CHECKING:
    from dreamer.agents.base import Agent

# Both tables map a pattern of settings to a pattern of the variables that they concern.
# These settings change the function that weights compute, often without changing their shapes.
SAME_FUNCTION = {
    r"vector_transform|center_images|smooth_images|level_images|shrink_images|frame_stack": r".",
    r"sequence_model|rssm\.(act|norm|core|latents|blocks|discrete|layer_norm|modes)": r"world_model\.rssm\.",
    r"encoder\.(act|norm|type)": r".*encoder\.",
    r"encoder\.pad": r".*encoder\.(?!mlp)",
    r"decoder\.(act|norm|type|sigmoid)": r"world_model\.decoder\.",
    r"reward_head\.(act|norm|dist)|reward_from_deter": r"world_model\.reward\.",
    r"discount_head\.(act|norm|target)": r"world_model\.discount\.",
    r"mask_head\.(act|norm)": r"world_model\.mask_head\.",
    r"disagreement\.(act|norm)": r"curiosity\.|intrinsic\.",
    r"discriminator\.(act|norm)": r"imitation\.",
    r"(actor|critic|learner)\.(act|join_act|norm|dist|min_std)|mpo\.min_std": r"behaviors\.",
}
# These change what weights are trained to predict. A part that goes on learning adapts, and a frozen one cannot.
SAME_TARGET = {
    r"discount": r"world_model\.discount\.|behaviors\.",
    r"clip_rewards|normalize_rewards": r"(world_model\.)?reward|behaviors\.",
    r"rssm\.unimix": r"world_model\.rssm\.",
    r"action_repeat": r"world_model\.(rssm|reward|discount)\.|behaviors\.",
    r"learner\.reward_scale|arrival_reward": r"behaviors\.",
}
# Statistics that scale a network's inputs or targets, and the weights that were trained to that scale.
OBSERVATION_SCALE, REWARD_SCALE = r"(world_model\.)?scaling\.", r"(world_model\.)?reward_scaling\."
SCALES = {OBSERVATION_SCALE: r".*(encoder|decoder)\.", REWARD_SCALE: r"world_model\.reward\.|behaviors\."}


def initialise(agent: "Agent") -> None:
    """Give the agent the weights of `init_from`, unless its task or its settings would change what they mean."""
    config, source = agent.config, Path(agent.config.init_from).expanduser()
    theirs, names = read_config(source), [name for name in agent.variables() if _is_transferred(config, name)]
    if not names:
        raise UserError("A model-free agent has no world model to start from. Use --init_parts agent.")
    checkpoint, frozen = checkpoints.required(source), _frozen(agent)
    _check_spaces(checkpoints.stored_spaces(checkpoint, source), agent.spaces, source)
    for key in differences(theirs, config):
        if unmet_condition(key, config):
            continue
        trained = f"{source} was trained with {key} {shown(key, theirs.get(key))}, not {shown(key, config.get(key))}"
        if _first_concerned(SAME_FUNCTION, key, names):
            raise UserError(f"{trained}, so its weights would compute something else. Use the same here.")
        if name := _first_concerned(SAME_TARGET, key, frozen):
            raise UserError(f"{trained}, and the frozen {name} would keep to that. Use the same, or let it learn.")
    # Statistics are averages over a whole run, and would take as long again to follow other data. So those of a part
    # that learns on are gathered anew on another task, and those of rewards also for a new learner.
    stale = [OBSERVATION_SCALE, REWARD_SCALE]
    same_task = config.task != FACTORY_TASK and not task_differences(theirs, config)
    if same_task or on_data(theirs) or on_data(config):  # Data are taken to be logs of the same plant.
        stale = [] if config.init_parts == "agent" else [REWARD_SCALE]

    def wanted(name: str) -> bool:
        return _is_transferred(config, name) and (name in frozen or not any(re.match(each, name) for each in stale))

    weights.restore(agent, checkpoint, source, wanted, allow_unread=True)


def freeze(agent: "Agent") -> None:
    variables = agent.variables()
    agent.context.frozen.update(variables[name].ref() for name in _frozen(agent))


def _frozen(agent: "Agent") -> set[str]:
    """The variables that `freeze` names, and the statistics that a frozen network depends on."""
    names, frozen = [name for name in agent.variables() if _is_transferred(agent.config, name)], set[str]()
    for part in agent.config.freeze:
        if not (found := {name for name in names if _is_within(name, part)}):
            parts = {".".join(name.split(".")[:depth]) for name in names for depth in (1, 2, 3)}
            raise UserError(f"Cannot freeze {part}: it is not among the parts of init_parts.{suggest(part, parts)}")
        frozen |= found
    for statistics, networks in SCALES.items():
        if any(re.match(networks, name) for name in frozen):
            frozen |= {name for name in names if re.match(statistics, name)}
    return frozen


def _check_spaces(theirs: Spaces, ours: Spaces, source: Path) -> None:
    """Weights of the right shapes may still have been trained on actions or observations of another kind."""
    if theirs.action.layout != ours.action.layout:
        raise UserError(f"{source} has {theirs.action.describe()} actions, and this task {ours.action.describe()}.")
    for key in theirs.shapes.keys() & ours.shapes.keys():
        kinds = [f"{shape.kind} {shape.classes or ''}".strip() for shape in (theirs.shapes[key], ours.shapes[key])]
        if kinds[0] != kinds[1]:
            raise UserError(f"{source} reads the observation {key} as {kinds[0]}, and this task as {kinds[1]}.")


def _is_transferred(config: Config, name: str) -> bool:
    """Whether `init_parts` covers it. Random streams, schedules and the parts for data alone are each run's own."""
    if config.init_parts == "world_model":
        return name.startswith("world_model.")
    return not name.startswith(("noise.", "forecaster.", "pessimism.")) and name != "progress"


def _is_within(name: str, part: str) -> bool:
    return f"{name}.".startswith(f"{part}.")


def _first_concerned(table: Mapping[str, str], key: str, names: Iterable[str]) -> str | None:
    """The first of the variables' `names` that the setting `key` concerns."""
    patterns = [variables for settings, variables in table.items() if re.fullmatch(settings, key)]
    return next((name for name in names for pattern in patterns if re.match(pattern, name)), None)
