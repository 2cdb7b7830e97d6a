import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from gymnasium import spaces

from dreamer import load_config
from dreamer.common.shapes import Shape
from dreamer.config.parts import make_part
from dreamer.envs.spaces import Spaces
from dreamer.nets.decoders import FeatureSizes
from dreamer.run.build import build_agent

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT / "tests" / "data"
IMAGE = spaces.Box(0, 255, (64, 64, 1), np.uint8)
VECTOR = spaces.Box(-np.inf, np.inf, (3,))
CONTINUOUS = spaces.Box(-1, 1, (2,))
DISCRETE = spaces.Discrete(4)


def make_agent(presets="gym debug", overrides=None, observation=VECTOR, action=DISCRETE):
    config = load_config(presets.split(), {"task": "test", "precision": "float32", **(overrides or {})})
    return build_agent(config, Spaces(observation, action, config.render_size))


def as_shapes(shapes):
    return {key: shape if isinstance(shape, Shape) else Shape(shape) for key, shape in shapes.items()}


def make_encoder(context, config, shapes):
    return make_part(config, "encoder.type", context, as_shapes(shapes))


def make_decoder(context, config, shapes, inputs):
    sizes = FeatureSizes(inputs // 2, inputs - inputs // 2, inputs)
    return make_part(config, "decoder.type", context, as_shapes(shapes), sizes)


def random_batch(agent, seed=0):
    random, row = np.random.default_rng(seed), agent.spaces.row_type()
    rows = np.zeros((agent.config.dataset.batch, agent.config.dataset.length), row)
    for key in (*agent.spaces.shapes, "action", "reward"):
        image = row[key].base == np.uint8
        rows[key] = random.integers(0, 256, rows[key].shape) if image else random.uniform(-1, 1, rows[key].shape)
    if agent.spaces.action.discrete:
        rows["action"] = rows["action"] == rows["action"].max(-1, keepdims=True)
    rows["is_first"][:, 0] = True
    batch = {key: np.ascontiguousarray(rows[key]) for key in row.names}
    if agent.stored_state_size:
        batch["replay/state"] = np.zeros((len(rows), agent.stored_state_size), np.float16)
    if agent.config.replay.prioritize_rewards:
        batch["replay/weight"] = np.ones(len(rows), np.float32)
    return batch


def update(agent, batch):
    values = agent.update(batch)[0].numpy()
    return dict(zip(agent.metric_names, values, strict=True))


def snapshot(module):
    return {name: variable.numpy() for name, variable in module.variables().items()}


def changed(before, after):
    return {name for name in before if not np.array_equal(before[name], after[name])}


def metrics(run, key=None):
    lines = [json.loads(line) for line in (Path(run) / "metrics.jsonl").read_text().splitlines()]
    return [line for line in lines if key is None or key in line]


def stored_rows(run):
    """Each stream's rows, read with numpy alone."""
    streams = {}
    for path in sorted(Path(run, "episodes").glob("*.npz")):
        with np.load(path) as file:
            streams.setdefault(path.name.split("-")[1], []).append(dict(file))
    return {
        name: {key: np.concatenate([file[key] for file in files]) for key in files[0]}
        for name, files in streams.items()
    }


def start_script(script, *arguments, cwd=ROOT, prefix=(), **options):
    command = [*prefix, sys.executable, str(ROOT / script), *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **options.pop("env", {})}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=cwd, env=environment, text=True, **pipes, **options)


def run_script(script, *arguments, **options):
    process = start_script(script, *arguments, **options)
    output, errors = process.communicate(timeout=600)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def wait_for(condition, process=None):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.communicate()
        time.sleep(0.1)


def has_logged(run, text):
    return lambda: (run / "metrics.jsonl").exists() and text in (run / "metrics.jsonl").read_text()


def alive(processes):
    return [child for child in processes if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]
