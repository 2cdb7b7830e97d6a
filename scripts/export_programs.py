"""Write an agent's update and policy as XLA programs, for a machine that has JAX and no TensorFlow.

python scripts/export_programs.py FOLDER --configs atari --task Boxing --precision bfloat16 --envs 16

Other flags are those of dreamer/train.py. scripts/run_programs.py trains with the folder.
"""

import argparse
import contextlib
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from dreamer import load_config
from dreamer.common.errors import UserError, exit_status
from dreamer.config.flags import parse_flags
from dreamer.config.parts import check_names
from dreamer.envs.suites import make_env, standard_task
from dreamer.run.build import build_agent

QUANTILES = 4096  # A larger variable is stored as this many quantiles of its values, which keeps the folder small.


def write_program(path: Path, compiled: Any, names: dict[int, str], values: dict[str, np.ndarray]) -> dict[str, Any]:
    """Returns the names of the arguments that follow its inputs, and which of them each further output replaces."""
    graph, held = compiled.trace(), []
    for tensor in graph.captured_inputs:
        if id(tensor) not in names:  # A constant that the function has closed over.
            names[id(tensor)] = f"constant.{len(names)}"
            values[names[id(tensor)]] = tensor.numpy()
        held.append(names[id(tensor)])
    path.write_text(compiled.stablehlo())
    # HLO's header pairs the output that holds a variable's new value with the argument that held its old one.
    aliases = re.findall(r"\{(\d+)\}: \((\d+), \{\}", compiled.program("hlo").partition("\n")[0])
    inputs = len(graph.inputs) - len(held)
    return {"held": held, "replaces": [(int(output), held[int(argument) - inputs]) for output, argument in aliases]}


def condensed(array: np.ndarray) -> np.ndarray:
    if array.size <= QUANTILES:
        return array
    return np.sort(array, None)[((np.arange(QUANTILES) + 0.5) * array.size / QUANTILES).astype(int)]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="a new folder")
    options, flags = parser.parse_known_args(argv)
    configs, config_file, overrides = parse_flags(flags)
    config = load_config(configs, overrides | {"xla": True, "jit": True}, config_file)
    config = config.replace({"task": standard_task(config)})
    check_names(config)
    if options.folder.exists():
        raise UserError(f"{options.folder} exists. Name a new folder.")
    if config.explore != "none" or config.imitation != "none" or config.episodes_from or config.init_from:
        raise UserError("Exported programs train from scratch, without an explorer, demonstrations or other runs.")
    with contextlib.closing(make_env(config, config.seed)) as env:
        agent: Any = build_agent(config, env.spaces)
    import tensorflow as tf

    from dreamer.run.warm_up import dummy_observation

    tf.config.experimental.enable_tensor_float_32_execution(False)  # As in a run on a GPU.
    variables = agent.variables()
    names = {id(variable.handle): name for name, variable in variables.items()}
    values = {name: np.asarray(variable) for name, variable in variables.items()}
    # XLA leaves out empty arguments, such as the memory of a behaviour that has none. It is the state's last part.
    initial = agent.initial_state(config.envs)
    state = tuple(part for part in initial if part.shape.num_elements())

    def act(observation: Any, carried: tuple) -> tuple:
        empty = [tf.zeros(part.shape, part.dtype) for part in initial[len(state) :]]
        action, following, extras = agent.act("task", "train", observation, (*carried, *empty))
        return action, following[: len(state)], extras

    inputs = dummy_observation(agent, config.envs), state
    policy = agent.compile(act, *tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), inputs))

    options.folder.mkdir(parents=True)
    layout = {
        "flags": flags,
        "update": write_program(options.folder / "update.mlir", agent.update, names, values),
        "policy": write_program(options.folder / "policy.mlir", policy, names, values),
        # A program takes and returns a dict's entries in the order of their keys.
        "batch": sorted(agent.batch_signature()),
        "metrics": agent.metric_names,
        "writes": sorted(agent.update.trace().structured_outputs[1]),
        "extras": sorted(policy.trace().structured_outputs[2]),
        "state": [(part.shape.as_list(), part.dtype.name) for part in state],
        "stored_state_size": agent.stored_state_size,
        "row_type": agent.row_type.descr,
        "shapes": {name: np.shape(value) for name, value in values.items()},
    }
    (options.folder / "layout.json").write_text(json.dumps(layout))
    start = {name: value if name.startswith("constant.") else condensed(value) for name, value in values.items()}
    np.savez_compressed(options.folder / "start.npz", allow_pickle=False, **start)
    print(f"Wrote {options.folder}")


if __name__ == "__main__":
    sys.exit(exit_status(main))
