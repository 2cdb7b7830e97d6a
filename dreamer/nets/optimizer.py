"""Adam with clipping, weight decay and, for float16, dynamic loss scaling."""

from collections.abc import Mapping

import tensorflow as tf

from dreamer.nets.module import Context, Module

BETA1, BETA2 = 0.9, 0.999
START_SCALE, MAX_SCALE, GROWTH_INTERVAL = 2.0**10, 2.0**24, 1000


class Optimizer(Module):
    """Trains the weights that `module` has now. `config` holds lr, eps, clip and wd.

        with optimizer.tape() as tape:
            loss = ...
        metrics = optimizer.step(tape, loss)

    A step whose gradients are not finite changes nothing, and is counted.
    """

    def __init__(self, context: Context, name: str, module: Module, config: Mapping[str, float]) -> None:
        weights = module.weights()
        self.first = {key: tf.Variable(tf.zeros_like(weight), trainable=False) for key, weight in weights.items()}
        self.second = {key: tf.Variable(tf.zeros_like(weight), trainable=False) for key, weight in weights.items()}
        self.steps, self.skipped, self.skipped_in_a_row, self.since_rescale = (
            tf.Variable(0, dtype=tf.int64, trainable=False) for _ in range(4)
        )
        self.loss_scale = tf.Variable(START_SCALE, trainable=False)
        self._weights, self.size = tuple(weights.items()), module.count()
        self._context, self.name, self._config = context, name, config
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
        return {key: value / scale for key, value in dense.items()} if self._scaled else dense

    def apply(self, gradients: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        config, weights = self._config, dict(self._weights)
        norm = tf.linalg.global_norm(list(gradients.values()))
        finite = tf.math.is_finite(norm)
        # A skipped step has factors that change nothing. A branch would make a GPU wait for the host.
        clip = tf.where(finite, config["clip"] / tf.maximum(norm, config["clip"]), 0.0)
        lr = tf.where(finite, config["lr"] * self._context.lr_factor, 0.0)
        decay, beta1, beta2 = (tf.where(finite, factor, 1.0) for factor in (1.0 - config["wd"], BETA1, BETA2))
        step = tf.cast(self.steps + 1, tf.float32)
        shared = {"lr": lr, "epsilon": config["eps"], "beta1": beta1, "beta2": beta2}
        shared |= {"beta1_power": BETA1**step, "beta2_power": BETA2**step}
        for key, gradient in gradients.items():
            if config["wd"]:
                weights[key].assign(decay * weights[key])
            slots = {"var": weights[key].handle, "m": self.first[key].handle, "v": self.second[key].handle}
            tf.raw_ops.ResourceApplyAdam(grad=tf.math.multiply_no_nan(gradient, clip), **slots, **shared)

        good = tf.cast(finite, tf.int64)
        self.steps.assign_add(good)
        self.skipped_in_a_row.assign((1 - good) * (self.skipped_in_a_row + 1))
        metrics = {"grad_norm": tf.where(finite, norm, 0.0), "skipped": self.skipped.assign_add(1 - good)}
        if self._scaled:
            metrics["loss_scale"] = self._rescale(finite)
        return {f"{self.name}_{key}": value for key, value in metrics.items()}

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
