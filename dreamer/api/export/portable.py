"""Writing ONNX and LiteRT files. Each is run beside the agent first, since a converter's mistake would be silent."""

import importlib.util
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.agents.base import Agent
from dreamer.api.export.examples import Example, random_episode, usual_readings
from dreamer.api.export.formats import FORMATS, Format, Run
from dreamer.api.export.lowering import lowered
from dreamer.api.export.saved_model import write_saved_model
from dreamer.api.export.steps import Noise, Steps
from dreamer.backend.device import _without_noise
from dreamer.common.errors import UserError
from dreamer.common.files import atomic_write, new_folder
from dreamer.envs.text import TextField
from dreamer.trajectory import Tensors

CHECKED_STEPS = 50
TOLERANCE = 1e-3  # Of the range of each entry, or of 1 if that is more. Rounding gives about 1e-6.
NEAR_TIES = 2  # Rounding can tip a sample or an argmax, so this many steps may differ.
FARTHEST = 20_000  # In spreads from 0. There, float32 rounds a reading by a thousandth of its spread.


def export(agent: Any, path: Path, name: str | None, model_only: bool) -> list[Path]:
    """See `TrainedAgent.export`."""
    by_suffix = next((key for key, each in FORMATS.items() if each.suffix == path.suffix.lower()), None)
    name = name or by_suffix or "savedmodel"
    if name not in (*FORMATS, "savedmodel"):
        raise UserError(f"The format is savedmodel, onnx or litert, and not {name}.")
    if by_suffix not in (None, name):
        raise UserError(f"{path} is the name of a file in the format {by_suffix}, but the format is {name}.")
    if model_only and (by_suffix or name == "savedmodel"):
        raise UserError("The model is two files, so name a folder, and give the format onnx or litert.")
    if not model_only:
        agent.check_policy()
    if name == "savedmodel":
        write_saved_model(agent, path)
        return [path]
    has_model, form = hasattr(agent, "world_model"), FORMATS[name]
    _refuse_unfit(agent, name, model_only, has_model)
    if by_suffix:
        _write_policy(agent, form, path)
        return [path]
    if has_model and agent.clips_forecasts:
        warnings.warn(f"The model predicts rewards after clip_rewards {agent.config.clip_rewards}.", stacklevel=3)
    steps = ["policy"] * (not model_only) + ["observe", "predict"] * has_model
    with new_folder(path) as partial:
        for step in steps:
            (partial / f"{step}{form.suffix}").write_bytes(converted(agent, step, form))
    return [path / f"{step}{form.suffix}" for step in steps]


def converted(agent: Agent, step: str, form: Format) -> bytes:
    """The content of the file for one of the `Steps`, once it has been seen to agree with the agent."""
    examples = random_episode(agent, step, CHECKED_STEPS)
    function = lowered(_traced(agent, step, examples[0]), form.float64)
    with _without_noise(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            content = form.convert(function)
            problem = _disagreement(form.load(content), examples)
        except Exception as error:  # Converters and runtimes have no common class of errors.
            problem = str(error).strip().partition("\n")[0][:500] or repr(error)
    if problem:
        raise UserError(f"The {step} step does not convert to {form.title}, so nothing was written: {problem}")
    return content


def _refuse_unfit(agent: Agent, name: str, model_only: bool, has_model: bool) -> None:
    form = FORMATS[name]
    if model_only and not has_model:
        raise UserError("This agent is model-free, so it has no model to export.")
    if agent.acting["task"].needs_model and not model_only:
        raise UserError(
            f"This agent plans in its model, and a planner cannot be exported to {form.title}. "
            "Export a SavedModel, or the model alone with --model_only."
        )
    for key, field in agent.spaces.observation.fields.items():
        if isinstance(field, TextField):
            raise UserError(f"Observation {key} is text, which {form.title} cannot read. Export a SavedModel instead.")
        if field.shape.wide and not form.float64 and not key.startswith("log_"):
            middle, spread = usual_readings(agent, field)
            for index in np.flatnonzero((spread > 0) & (np.abs(middle) > FARTHEST * spread)):
                raise UserError(
                    f"Entry {index} of observation {key} reads {middle[index]:.6g} ± {spread[index]:.2g}, and "
                    f"{form.title}'s float32 would lose too many of its digits. Export to ONNX, which has float64."
                )
    if missing := [module for module in form.modules if importlib.util.find_spec(module) is None]:
        raise UserError(f"Exporting to {form.title} needs {missing[0]}. In the clone, run: pip install '.[{name}]'")


def _write_policy(agent: Agent, form: Format, path: Path) -> None:
    if path.exists():
        raise UserError(f"{path} exists. Remove it, or choose another name.")
    try:
        with atomic_write(path) as file:
            file.write(converted(agent, "policy", form))
    except OSError as error:
        raise UserError(f"Cannot write to {path}: {error.strerror}.") from None


def _traced(agent: Agent, step: str, example: Example) -> Any:
    """The step's graph. It takes its noise from inputs, in the pieces that it drew in the `example`."""

    def function(inputs: Tensors) -> Tensors:
        draws, used = iter(example.draws), Counter[str]()

        def draw(name: str, _: Any) -> tf.Tensor:
            like = next(draws)[1]
            used[name] += like.size
            return tf.reshape(inputs[name][used[name] - like.size : used[name]], like.shape)

        return Steps(agent)(step, inputs, Noise(draw))

    specs = {name: tf.TensorSpec(value.shape, value.dtype) for name, value in example.inputs.items()}
    return tf.function(function, autograph=False).get_concrete_function(specs)


def _disagreement(run: Run, examples: Sequence[Example]) -> str:
    """How an output differs from the agent's, or nothing if all agree."""
    results = [run(each.inputs) for each in examples]
    for name, first in examples[0].outputs.items():
        if results[0][name].shape != first.shape:
            return f"{name} has the shape {results[0][name].shape}, and the agent's {first.shape}."
        ours = np.array([each.outputs[name].ravel() for each in examples], np.float64)
        theirs = np.array([result[name].ravel() for result in results], np.float64)
        is_picture = first.dtype == np.uint8 and first.ndim == 3
        allowed = 1 if is_picture else TOLERANCE * np.maximum(1, np.ptp(np.nan_to_num(ours), 0))
        close = np.isclose(theirs, ours, 1e-6, allowed, equal_nan=True)
        if (count := np.sum(~close.all(1))) > NEAR_TIES:
            largest = np.abs(theirs - ours)[~close].max()
            return f"{name} differs from the agent's in {count} of {len(examples)} steps, by up to {largest:.2g}."
    return ""
