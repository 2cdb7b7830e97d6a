"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016, arXiv 1602.01783)."""

import tensorflow as tf

from dreamer.behaviors.base import Setup
from dreamer.behaviors.policy_gradient import PolicyGradient, Samples
from dreamer.nets import Optimizer
from dreamer.trajectory import Tensors


class A2c(PolicyGradient):
    """One gradient step for each rollout."""

    name = "a2c"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.opt = Optimizer(setup.context, self.name, self, self.shared.opt)

    def improve(self, samples: Samples) -> Tensors:
        settings = self.settings
        with self.opt.tape() as tape:
            policy, value = self.predict(samples.observation)
            objective, metrics = self.objective(policy.log_prob(samples.action), samples)
            value_error = samples.mean((samples.returns - value) ** 2)
            entropy = samples.mean(policy.entropy())
            loss = settings.value_scale * value_error - objective - settings.entropy * entropy
        return (
            metrics
            | self.opt.step(tape, loss)
            | policy.entropy_metrics()
            | {"actor_ent": entropy, "critic_error": value_error}
        )

    def objective(self, log_prob: tf.Tensor, samples: Samples) -> tuple[tf.Tensor, Tensors]:
        return samples.mean(log_prob * samples.advantage), {}
