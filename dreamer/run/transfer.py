"""Starting from another run's weights: `init_from`, `init_parts` and `freeze`."""

from pathlib import Path
from typing import TYPE_CHECKING

from dreamer.errors import UserError, suggest
from dreamer.storage import checkpoints
from dreamer.storage.folder import read_config

if TYPE_CHECKING:
    from dreamer.agents.base import Agent

# These change what the weights mean without changing their shapes.
SAME_MEANING = ("vector_transform", "center_images", "shrink_images", "rssm.discrete", "rssm.layer_norm")


def _transferred(agent: "Agent") -> dict:
    """The variables that `init_parts` covers. Random state is the new run's own."""
    prefix = "world_model." if agent.config.init_parts == "world_model" else ""
    return {
        name: v for name, v in agent.variables().items() if name.startswith(prefix) and not name.startswith("noise")
    }


def initialise(agent: "Agent") -> None:
    source = Path(agent.config.init_from).expanduser()
    theirs = read_config(source)
    if not _transferred(agent):
        raise UserError("A model-free agent has no world model to start from. Use --init_parts agent.")
    checkpoints.restore(_transferred(agent), checkpoints.required(source).arrays, source)
    for key in SAME_MEANING:
        if theirs[key] != agent.config[key]:
            raise UserError(f"{source} was trained with {key} {theirs[key]}. Use the same here.")


def freeze(agent: "Agent") -> None:
    variables = _transferred(agent)
    for part in agent.config.freeze:
        found = [variable.ref() for name, variable in variables.items() if f"{name}.".startswith(f"{part}.")]
        if not found:
            parts = {".".join(name.split(".")[:depth]) for name in variables for depth in (1, 2, 3)}
            raise UserError(f"Cannot freeze {part}: it is not among the parts of init_parts.{suggest(part, parts)}")
        agent.context.frozen.update(found)
