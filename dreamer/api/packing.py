"""A run packed for sharing: its settings and weights, without optimiser state, episodes or metrics."""

from pathlib import Path

from dreamer.common.errors import UserError
from dreamer.common.files import new_folder
from dreamer.config.sharing import packable
from dreamer.storage import checkpoints
from dreamer.storage.stored_config import read_config, write_config


def pack(run: Path, folder: Path, command: str, best: bool = False) -> None:
    """Write a new folder that `load_agent` opens. It cannot be resumed. `command` says how the run was trained."""
    config, (arrays, meta) = read_config(run), checkpoints.required(run, best)
    if meta.get("left_out"):
        raise UserError(f"{run} is packed already.")
    # Only an optimiser has this counter.
    optimizers = [name.removesuffix("skipped_in_a_row") for name in arrays if name.endswith(".skipped_in_a_row")]
    kept = {name: array for name, array in arrays.items() if not name.startswith(tuple(optimizers))}
    meta = {key: meta[key] for key in ("agent_steps", "spaces")} | {"left_out": optimizers}
    with new_folder(folder) as partial:
        write_config(partial, packable(config))
        (partial / "command.txt").write_text(f"{command}\n", encoding="utf-8")
        (partial / "checkpoints").mkdir()
        checkpoints.save(partial, kept, meta, keep=1)
