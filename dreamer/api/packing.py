"""A run packed for sharing: its settings and weights, without optimiser state, episodes, metrics or secrets."""

import re
import shlex
import shutil
from pathlib import Path

from dreamer.common.errors import UserError
from dreamer.common.files import new_folder
from dreamer.config import Config
from dreamer.config.arguments import ARGUMENTS, is_argument
from dreamer.config.sharing import packable, shown
from dreamer.storage import checkpoints
from dreamer.storage.stored_config import read_config, write_config

WITHHELD = "WITHHELD"


def pack(run: Path, folder: Path, command: str, best: bool = False) -> dict[str, bool]:
    """Write a new folder that `load_agent` opens. It cannot be resumed. `command` says how the run was trained.

    Returns whether each of the environment's arguments was kept.
    """
    config, (arrays, meta) = read_config(run.expanduser()), checkpoints.required(run.expanduser(), best or None)
    if meta.get("left_out"):
        raise UserError(f"{run} is packed already.")
    # Only an optimiser has this counter.
    optimizers = [name.removesuffix("skipped_in_a_row") for name in arrays if name.endswith(".skipped_in_a_row")]
    kept = {name: array for name, array in arrays.items() if not name.startswith(tuple(optimizers))}
    meta = {key: meta[key] for key in ("agent_steps", "spaces", "format")} | {"left_out": optimizers}
    packed = packable(config)
    with new_folder(folder) as partial:
        (partial / "command.txt").write_text(f"{_shareable_command(command, config, packed)}\n", encoding="utf-8")
        write_config(partial, packed)
        shutil.copymode(partial / "command.txt", partial / "config.yaml")  # Unlike a run's, it is meant for others.
        (partial / "checkpoints").mkdir()
        checkpoints.save(partial, kept, meta, keep=1)
    return {key: packed[key] == value for key, value in config.items() if is_argument(key)}


def _shareable_command(command: str, config: Config, packed: Config) -> str:
    """The command without the values that the packed config lacks, and without paths."""
    hidden = {key: value for key, value in config.items() if packed[key] != value and key != "label"}

    def flag(match: re.Match) -> str:
        key = match[2]
        within = [other for other in config if f"{other}.".startswith(f"{key}.")]
        if hidden.keys() & within or (key.startswith(ARGUMENTS) and not within):
            return f"{match[1]}{WITHHELD}"
        return f"{match[1]}{shlex.quote(packed.label)}" if key == "label" else match[0]

    # A flag's value reaches up to the next flag outside of quotes.
    command = re.sub(r"""(--([\w.]+)[= ]\s*)(?:"[^"]*"|'[^']*'|(?!\s+--).)+""", flag, command, flags=re.DOTALL)
    for value in hidden.values():  # The command may be Python, or may set a variable.
        for text in re.findall(r"'([^']+)'", repr(value)) if isinstance(value, tuple | dict) else [str(value)]:
            command = re.sub(rf"(?<![\w.-]){re.escape(text)}(?![\w.-])", WITHHELD, command)
    return re.sub(r"""(?<![\w.:/-])(~\w*|\.\.)?/[^\s'",)]+""", lambda path: shown("logdir", path[0]), command)
