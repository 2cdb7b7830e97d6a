"""Trust region policy optimisation (Schulman et al. 2015, arXiv 1502.05477, appendix C)."""

from collections.abc import Callable

import tensorflow as tf

from dreamer.behaviors.base import Setup
from dreamer.behaviors.policy_gradient import PolicyGradient, Samples
from dreamer.behaviors.settings import TrpoSettings
from dreamer.nets import Optimizer
from dreamer.trajectory import Tensors

TRIES, SHRINK = 10, 0.8
NUDGE = 3e-3  # The length of a step that is small, and yet far above rounding errors.


def conjugate_gradients(product: Callable[[tf.Tensor], tf.Tensor], target: tf.Tensor, steps: int) -> tf.Tensor:
    """Solve F x = `target` for a positive definite F that is known only by `product`(v) = F v."""

    def step(x: tf.Tensor, residual: tf.Tensor, direction: tf.Tensor) -> tuple:
        bent, before = product(direction), tf.reduce_sum(residual**2)
        size = tf.math.divide_no_nan(before, tf.reduce_sum(direction * bent))
        residual -= size * bent
        keep = tf.math.divide_no_nan(tf.reduce_sum(residual**2), before)
        return x + size * direction, residual, residual + keep * direction

    return tf.while_loop(lambda *_: True, step, (tf.zeros_like(target), target, target), maximum_iterations=steps)[0]


class Trpo(PolicyGradient):
    can_share_encoder = False  # The critic's steps must not move the policy.
    splits_batches = False  # Its line search and conjugate gradients need the whole batch.

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.critic_opt = Optimizer(setup.context, "critic", self.critic, self.shared.opt)
        self._max_kl = setup.context.schedules.falling("trpo_max_kl", TrpoSettings.of(setup.config).max_kl)

    def improve(self, samples: Samples) -> Tensors:
        metrics = self.improve_policy(samples.standardized()) if self._weights() else {}
        return metrics | self.in_epochs(self._fit_critic, samples)

    def improve_policy(self, samples: Samples) -> Tensors:
        """Maximise mean(ratio * A) subject to KL(old || new) <= max_kl. The bound falls as learning rates do."""
        settings = TrpoSettings.of(self.setup.config)
        max_kl = self._max_kl()
        stats = tf.stop_gradient(self.actor.stats(self.actor.encoder(samples.observation)))
        old = self.actor.distribution(stats, samples.observation)

        def objective() -> tf.Tensor:
            policy = self.actor(samples.observation)
            ratio = tf.exp(samples.log_ratio(policy.log_prob(samples.action)))
            return samples.mean(ratio * samples.advantage + self.settings.entropy * policy.entropy())

        def kl() -> tf.Tensor:
            return samples.mean(old.kl(self.actor(samples.observation)))

        def fisher(vector: tf.Tensor) -> tf.Tensor:
            product = self.curvature_by_difference if self.setup.recurrent else self.curvature
            return product(kl, vector) + settings.damping * vector

        direction = conjugate_gradients(fisher, self._gradient(objective), settings.cg_steps)
        full_step = direction * tf.sqrt(2 * max_kl / tf.reduce_sum(direction * fisher(direction)))
        start, before = _flat(self._weights()), objective()

        def attempt(tries: tf.Tensor, _: tf.Tensor) -> tuple:
            self._assign(start + SHRINK**tries * full_step)
            return tries + 1, (kl() < max_kl) & (objective() > before)

        tries, accepted = tf.while_loop(lambda tries, accepted: ~accepted & (tries < TRIES), attempt, (0.0, False))
        self._assign(tf.where(accepted, _flat(self._weights()), start))
        return old.entropy_metrics() | {
            "trpo_kl": kl(),
            "trpo_tries": tries,
            "trpo_accepted": accepted,
            "actor_ent": samples.mean(old.entropy()),
        }

    def curvature(self, kl: Callable[[], tf.Tensor], vector: tf.Tensor) -> tf.Tensor:
        """F v, where the Fisher matrix F is the Hessian of the KL."""
        return self._gradient(lambda: tf.reduce_sum(self._gradient(kl) * vector))

    def curvature_by_difference(self, kl: Callable[[], tf.Tensor], vector: tf.Tensor) -> tf.Tensor:
        """The same from the gradient after a small step along v, since it is 0 before that step.

        TensorFlow can hang on a second derivative of a recurrent policy's loop.
        """
        start, size = _flat(self._weights()), tf.norm(vector) / NUDGE
        self._assign(start + tf.math.divide_no_nan(vector, size))
        gradient = self._gradient(kl)
        self._assign(start)
        return size * gradient

    def _fit_critic(self, samples: Samples) -> Tensors:
        with self.critic_opt.tape() as tape:
            loss = samples.mean((samples.returns - self.predict(samples.observation)[1]) ** 2)
        return self.critic_opt.step(tape, loss)

    def _weights(self) -> list[tf.Variable]:
        return [weight for weight in self.actor.weights().values() if weight.ref() not in self.setup.context.frozen]

    def _gradient(self, function: Callable[[], tf.Tensor]) -> tf.Tensor:
        with tf.GradientTape() as tape:
            value = function()
        return _flat(tape.gradient(value, self._weights()))

    def _assign(self, vector: tf.Tensor) -> None:
        weights = self._weights()
        for weight, part in zip(weights, tf.split(vector, [w.shape.num_elements() for w in weights]), strict=True):
            weight.assign(tf.reshape(part, weight.shape))


def _flat(tensors: list[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, (-1,)) for tensor in tensors], 0)
