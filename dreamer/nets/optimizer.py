"""The optimiser: gradients, a chain of steps and, for float16, dynamic loss scaling."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from dreamer.backend.replicas import mean_gradients
from dreamer.common.errors import UserError
from dreamer.nets import optimizer_steps as steps
from dreamer.nets.context import Context
from dreamer.nets.module import Module
from dreamer.nets.settings import OptimizerSettings

START_SCALE, MAX_SCALE, GROWTH_INTERVAL = 2.0**10, 2.0**24, 1000
MAX_SKIPPED_IN_A_ROW = 50


class Optimizer(Module):
    """Trains the weights that `module` has now. `config` holds lr, eps, clip and wd, and may hold opt, agc and warmup.

        with optimizer.tape() as tape:
            loss = ...
        metrics = optimizer.step(tape, loss)

    The gradients pass through each step of `chain`, and then `rule` moves the weights. An update whose gradients are
    not finite changes nothing, and is counted.
    """

    def __init__(
        self, context: Context, name: str, module: Module, config: OptimizerSettings | Mapping[str, Any]
    ) -> None:
        settings = config if isinstance(config, OptimizerSettings) else OptimizerSettings.of(config)
        self.chain: list[steps.Step] = [steps.ClipGlobalNorm(settings.clip)]
        if settings.agc:
            self.chain.append(steps.ClipAdaptively(settings.agc))
        if settings.wd:
            self.chain.append(steps.DecayWeights(settings.wd))
        self.rule = (steps.LaProp if settings.opt == "laprop" else steps.Adam)(module.weights(), settings.eps)

        self.steps, self.skipped, self.skipped_in_a_row, self.since_rescale = (
            tf.Variable(0, dtype=tf.int64, trainable=False) for _ in range(4)
        )
        self.loss_scale = tf.Variable(START_SCALE, trainable=False)
        self._weights, self.size = tuple(module.weights().items()), module.count()
        self._context, self.name, self._settings = context, name, settings
        self._lr = context.schedules.falling(f"{name}_lr", settings.lr)
        self._scaled = context.dtype == tf.float16

    def tape(self) -> tf.GradientTape:
        """A tape that records only what depends on this optimiser's weights."""
        return _WatchingTape(list(self._trained().values()))

    def step(self, tape: tf.GradientTape, loss: tf.Tensor) -> dict[str, tf.Tensor]:
        metrics = {f"{self.name}_loss": loss}
        return metrics | self.apply(self.gradients(tape, loss)) if self._trained() else metrics

    def gradients(self, tape: tf.GradientTape, loss: tf.Tensor) -> dict[str, tf.Tensor]:
        """The true gradients by weight name, without those of weights that the loss does not use."""
        scale = tf.identity(self.loss_scale) if self._scaled else None
        found = tape.gradient(loss, self._trained(), output_gradients=scale)
        dense = {key: tf.convert_to_tensor(value) for key, value in found.items() if value is not None}
        return mean_gradients({key: value / scale for key, value in dense.items()} if self._scaled else dense)

    def apply(self, gradients: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        norm = tf.linalg.global_norm(list(gradients.values()))
        finite, done = tf.math.is_finite(norm), tf.cast(self.steps, tf.float32)
        lr = self._lr()
        if self._settings.warmup:
            lr *= tf.minimum(1.0, done / self._settings.warmup)
        update = steps.Update(dict(self._weights), norm, finite, done + 1, tf.where(finite, lr, 0.0))
        for step in (*self.chain, self.rule):
            gradients = step(gradients, update)

        good = tf.cast(finite, tf.int64)
        self.steps.assign_add(good)
        self.skipped_in_a_row.assign((1 - good) * (self.skipped_in_a_row + 1))
        metrics = {"grad_norm": tf.where(finite, norm, 0.0), "skipped": self.skipped.assign_add(1 - good)}
        if self._scaled:
            metrics["loss_scale"] = self._rescale(finite)
        return {f"{self.name}_{key}": value for key, value in metrics.items()}

    def check_skipped(self, path: str, final: bool) -> None:
        """Refuse to go on after many skipped updates in a row. At the `final` check, also if most were skipped."""
        in_a_row, skipped, made = int(self.skipped_in_a_row), int(self.skipped), int(self.steps)
        if in_a_row >= MAX_SKIPPED_IN_A_ROW or (final and in_a_row and skipped > made):
            which = f"The last {in_a_row}" if in_a_row >= MAX_SKIPPED_IN_A_ROW else f"{skipped} of {skipped + made}"
            raise UserError(
                f"{which} updates of {path} had NaN or infinite gradients, and were skipped. "
                "Try --precision float32, a lower learning rate or the robust preset."
            )

    def _rescale(self, finite: tf.Tensor) -> tf.Tensor:
        """Halve the scale after an overflow, and double it after a long time without one."""
        grow = self.since_rescale + 1 >= GROWTH_INTERVAL
        self.since_rescale.assign(tf.cast(finite & ~grow, tf.int64) * (self.since_rescale + 1))
        factor = tf.where(finite, tf.where(grow, 2.0, 1.0), 0.5)
        return self.loss_scale.assign(tf.minimum(self.loss_scale * factor, MAX_SCALE))

    def _trained(self) -> dict[str, tf.Variable]:
        return {key: weight for key, weight in self._weights if weight.ref() not in self._context.frozen}


class _WatchingTape(tf.GradientTape):
    def __init__(self, weights: list[tf.Variable]) -> None:
        super().__init__(watch_accessed_variables=False)
        self._own_weights = weights

    def __enter__(self) -> tf.GradientTape:
        super().__enter__()
        self.watch(self._own_weights)
        return self
