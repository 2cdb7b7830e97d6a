"""`--devices N`: one copy of the agent on each device, and one update that drives them all.

The first copy is the run's own agent, which acts and is saved. So a checkpoint does not depend on N.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.agents.base import Agent
from dreamer.backend import replicas
from dreamer.backend.compiled import Compiled
from dreamer.backend.device import select_device
from dreamer.common.errors import UserError
from dreamer.config.parts import part_name
from dreamer.run.build import build_agent, fitting_behaviors
from dreamer.trajectory import Tensors

CHECK_AFTER = 10  # Updates.
BATCH_AXES = {"states": 0, "errors": 1}


def device_names(count: int) -> list[str]:
    gpus = tf.config.list_logical_devices("GPU")
    found = gpus or tf.config.list_logical_devices("CPU")
    if count > len(found):
        kind = "GPUs" if gpus else "virtual CPU devices, which are made only if dreamer is the first to use TensorFlow"
        raise UserError(f"devices is {count}, but there are {len(found)} {kind}.")
    return [device.name for device in found[:count]]


class SplitUpdate:
    """Takes the place of `agent.update`."""

    def __init__(self, agent: Agent) -> None:
        for role, behavior in fitting_behaviors(agent.config, agent.spaces).items():
            if not behavior.splits_batches:
                name = part_name(agent.config, "behavior" if role == "task" else "explore_behavior")
                raise UserError(f"{name} cannot be split over devices. Use --devices 1, or another learner.")
        self._devices, self.agents, self._updates = device_names(agent.config.devices), [agent], 0
        for device in self._devices[1:]:
            with tf.device(device):
                self.agents.append(build_agent(agent.config, agent.spaces))
        self._replicas = replicas.new_group(self._devices)
        self._compiled = Compiled(self._update_all, (agent.batch_signature(),), fast=agent.config.fast)
        self.restart()

    def restart(self) -> None:
        """Give every copy the first one's variables, and a random stream of its own."""
        first, self._updates = self.agents[0], 0
        source = first.variables()
        for index, copy in enumerate(self.agents[1:], 1):
            for name, variable in copy.variables().items():
                variable.assign(source[name])
                if source[name].ref() in first.context.frozen:
                    copy.context.frozen.add(variable.ref())
            copy.context.noise.state.assign_add([0, 0, index])  # The last entry is Philox's key.

    def __call__(self, batch: Any) -> tuple[tf.Tensor, Tensors]:
        result = self._compiled(batch)
        self._updates += 1
        if self._updates == CHECK_AFTER:
            self.check_agreement()
        return result

    def check_agreement(self) -> None:
        """A user's own part may keep a statistic of its share alone, and the copies would silently drift apart."""
        first, *others = (agent.variables() for agent in self.agents)
        for name in (name for name in first if not name.startswith("noise.")):
            if not all(np.allclose(first[name], other[name], 1e-3, 1e-5, equal_nan=True) for other in others):
                raise UserError(
                    f"{name} differs between the devices. Compute what it holds with batch_mean from "
                    "dreamer.backend.replicas, or use --devices 1."
                )

    def _update_all(self, batch: Tensors) -> tuple[tf.Tensor, Tensors]:
        results, progress = [], tf.identity(self.agents[0].progress)
        chosen = select_device(self.agents[0].config)
        xla = chosen.xla and chosen.gpu  # XLA has no collectives for CPUs.
        for agent, device, replica in zip(self.agents, self._devices, self._replicas, strict=True):
            with tf.device(device), replicas.tracing_as(replica):
                if replica.index:
                    agent.progress.assign(progress)
                update = Compiled(agent.plain_update, (agent.batch_signature(),), True) if xla else agent.plain_update
                results.append(update(batch))
        metrics, writes = zip(*results, strict=True)
        joined = {key: tf.concat([each[key] for each in writes], BATCH_AXES[key]) for key in writes[0]}
        return tf.reduce_mean(metrics, 0), joined
