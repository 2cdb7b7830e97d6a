"""Giving an agent the weights of a checkpoint."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from dreamer.common.errors import UserError, some
from dreamer.storage import migrate
from dreamer.storage.checkpoints import Checkpoint
from dreamer.storage.stored_config import read_config

if TYPE_CHECKING:
    from dreamer.agents.base import Agent


def restore(
    agent: "Agent",
    checkpoint: Checkpoint,
    source: Path,
    wanted: Callable[[str], bool] = lambda _: True,
    allow_unread: bool = False,
) -> None:
    """Assign all of the agent's variables whose names are `wanted`, or none if any does not fit.

    Wanted arrays that the agent lacks show that its settings or its code are not those that wrote them.
    """
    known = agent.variables()
    arrays, meta = migrate.checkpoint(*checkpoint, known, read_config(source).steps)
    listed = meta.get("left_out")  # A packed agent has no optimisers.
    left_out = tuple(map(str, listed)) if isinstance(listed, list) else ()
    variables = {name: v for name, v in known.items() if wanted(name) and not name.startswith(left_out)}
    problems = [
        f"{name} is {arrays[name].shape if name in arrays else 'missing'} there and {tuple(variable.shape)} here"
        for name, variable in variables.items()
        if name not in arrays or arrays[name].shape != tuple(variable.shape)
    ]
    if problems:
        raise UserError(f"The weights of {source} do not fit these settings: {some(problems)}.")
    if unread := [name for name in arrays if wanted(name) and name not in known]:
        problem = f"The checkpoint of {source} holds arrays that this agent does not read: {some(unread)}."
        if not allow_unread:
            raise UserError(f"{problem} Restore the config.yaml and the code that the run was trained with.")
        warnings.warn(problem, stacklevel=2)
    for name, variable in variables.items():
        variable.assign(arrays[name])
