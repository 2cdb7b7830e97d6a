"""The actor's two gradients, each weighed by the inverse of its variance (Parmas et al. 2018, arXiv 1902.01240).

The dynamics gradient follows the slope of the return through the model, and is far more precise than REINFORCE for
a body with many joints. In an unstable plant, that slope grows exponentially with the horizon, and means nothing.

reinforce = advantage * (a - loc) / scale^2
share = E[reinforce^2] / (E[reinforce^2] + E[slope^2])

The slope is that of the first row's return alone. DreamerV2 adds up those of all rows, and so credits an action with
the values of the states after it, without its cost. Its actor hoards, as in a battery that it never empties.
"""

import tensorflow as tf

from dreamer.backend.replicas import batch_mean
from dreamer.behaviors.policies import Normal
from dreamer.trajectory import Policy, Tensors


class SlopeTape(tf.GradientTape):
    """Records a rollout of `watching(policy)`, and then gives the slope of its return for each of its actions."""

    def __init__(self) -> None:
        super().__init__(watch_accessed_variables=False)
        self._actions: list[tf.Tensor] = []

    def watching(self, policy: Policy) -> Policy:
        """The model gets a detached action. The extras keep the `sample`, by which the actor follows a slope."""

        def watched(features: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
            sample, extras = policy(features)
            self._actions.append(tf.stop_gradient(sample))
            self.watch(self._actions[-1])
            return self._actions[-1], {**extras, "sample": sample}

        return watched

    def slopes(self, returns: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        """The gradient of weight[0] * returns[0] for the action of each row, [T + 1, N, A]. The first row has none."""
        first = weight * tf.one_hot(0, weight.shape[0])[:, None]
        found = self.gradient(returns, self._actions, first, unconnected_gradients="zero")
        return tf.stack([tf.zeros_like(found[0]), *found])


def dynamics_share(policy: Normal, action: tf.Tensor, advantage: tf.Tensor, slope: tf.Tensor) -> tf.Tensor:
    """Actions and slopes are [T, N, A], and advantages [T, N]."""
    reinforce = advantage[..., None] * (action - policy.loc) / policy.scale**2
    noises = batch_mean(reinforce**2), batch_mean(slope**2)
    return tf.stop_gradient(noises[0] / (sum(noises) + 1e-30))
