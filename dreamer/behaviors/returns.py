"""Returns. R[t] is what is earned after row t, so it starts with the reward of row t + 1.

row       0     1     2     3
reward    .     r1    r2    r3
value     .     v1    v2    v3
return    R0    R1    R2
"""

from typing import Any, NamedTuple

import tensorflow as tf

from dreamer.backend.replicas import all_values, batch_mean
from dreamer.nets import Module
from dreamer.trajectory import Trajectory


def lambda_returns(trajectory: Trajectory, value: tf.Tensor, *, lambda_: float) -> tf.Tensor:
    """Blend n-step returns: R[t] = r[t+1] + g[t+1] * ((1 - lambda) * v[t+1] + lambda * R[t+1]).

    `value` is [T + 1, N] and the result [T, N]. Where row t+1 is the last of its episode, or of
    the trajectory, v[t+1] stands in for R[t+1].
    """
    trace = lambda_ * (1 - tf.cast(trajectory.last, tf.float32))
    immediate = tf.unstack(trajectory.reward + trajectory.discount * (1 - trace) * value)
    carried = tf.unstack(trajectory.discount * trace)
    returns = [value[-1]]
    for t in range(len(immediate) - 1, 0, -1):
        returns.append(immediate[t] + carried[t] * returns[-1])
    return tf.stack(returns[:0:-1])


def corrected_returns(trajectory: Trajectory, value: tf.Tensor, trust: tf.Tensor, *, lambda_: float) -> tf.Tensor:
    """Lambda-returns that follow each action only as far as its `trust` [T, N] says, as V-trace does.

    R[t] = v[t] + trust[t] * (r[t+1] + g[t+1] * ((1 - lambda) * v[t+1] + lambda * R[t+1]) - v[t])
    """
    reward = trust * trajectory.reward[1:] + (1 - trust) * value[:-1]
    reward, discount = (tf.pad(x, [[1, 0], [0, 0]]) for x in (reward, trust * trajectory.discount[1:]))
    return lambda_returns(trajectory._replace(reward=reward, discount=discount), value, lambda_=lambda_)


def n_step_returns(trajectory: Trajectory, value: tf.Tensor, *, steps: int) -> tf.Tensor:
    """R[t] = r[t+1] + g[t+1] * (r[t+2] + ... g[t+n] * v[t+n]), cut short at a last row.

    `value` is [T + 1, N, K], such as K quantiles, and the result [T, N, K].
    """
    reward, discount, last = (x[1:, :, None] for x in (trajectory.reward, trajectory.discount, trajectory.last))
    returns = reward + discount * value[1:]
    for _ in range(min(steps, reward.shape[0]) - 1):
        following = tf.concat([returns[1:], value[-1:]], 0)
        returns = reward + discount * tf.where(last, value[1:], following)
    return returns


class Transitions(NamedTuple):
    """An action and the n steps that follow it, all [T - n + 1, N, ...]."""

    observation: Any
    action: tf.Tensor
    reward: tf.Tensor  # r[t+1] + g[t+1] * r[t+2] + ...
    discount: tf.Tensor  # g[t+1] * ... * g[t+n]
    following: Any  # The observation to bootstrap from: row t + n, or an episode's last before it.
    weight: tf.Tensor


def n_step_transitions(trajectory: Trajectory, *, steps: int) -> Transitions:
    """The first and last observation of each n-step return, for learners that need no row between them."""
    rows, batch = trajectory.reward.shape
    count = max(rows - steps, 1)
    reward, discount = tf.zeros((count, batch)), tf.ones((count, batch))
    end, going = tf.range(count)[:, None], tf.ones((count, batch), tf.bool)
    for t in range(1, rows - count + 1):
        reward += tf.where(going, discount * trajectory.reward[t : t + count], 0.0)
        discount *= tf.where(going, trajectory.discount[t : t + count], 1.0)
        end += tf.cast(going, tf.int32)
        going &= ~trajectory.last[t : t + count]
    ends = tf.stack([end, tf.broadcast_to(tf.range(batch), end.shape)], -1)
    return Transitions(
        observation=tf.nest.map_structure(lambda x: x[:count], trajectory.observation),
        action=trajectory.action[1 : count + 1],
        reward=reward,
        discount=discount,
        following=tf.nest.map_structure(lambda x: tf.gather_nd(x, ends), trajectory.observation),
        weight=trajectory.weight[1 : count + 1],
    )


def without_advantage(trajectory: Trajectory, advantage: tf.Tensor) -> Trajectory:
    """Take each action's advantage [T, N] out of its reward.

    Returns are then those of the policy that the advantage is measured against, whichever policy
    acted (Harutyunyan et al. 2016, arXiv 1602.04951). Add advantage[t] to R[t] for an action value.
    """
    return trajectory._replace(reward=trajectory.reward - tf.pad(advantage, [[1, 0], [0, 0]]))


def percentiles(x: tf.Tensor, *shares: float) -> list[tf.Tensor]:
    """Of all entries of x, interpolated linearly."""
    ordered = tf.sort(tf.reshape(x, (-1,)))
    places = [divmod(share * (ordered.shape[0] - 1), 1) for share in shares]
    return [(1 - rest) * ordered[int(index)] + rest * ordered[int(index) + (rest > 0)] for index, rest in places]


class ReturnRange(Module):
    """DreamerV3's scale for advantages: a running range from the 5th to the 95th percentile of returns.

    It is at least `least`. Below DreamerV3's 1, it may have to fall by orders of magnitude. So it follows faster, and
    leaves out what is imagined after an episode's end, where the model repeats a crash's penalty for ever.
    """

    def __init__(self, least: float = 1.0) -> None:
        self.range = tf.Variable(0.0, trainable=False)
        self._least, self._rate = least, 0.01 if least >= 1 else 0.1

    def update(self, returns: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        """Both are [T, N]."""
        if self._least < 1:
            returns = weight * (returns - tf.math.divide_no_nan(batch_mean(weight * returns), batch_mean(weight)))
        low, high = percentiles(all_values(returns), 0.05, 0.95)
        step = self._rate * (high - low - self.range)
        return tf.maximum(self._least, self.range.assign_add(tf.where(tf.math.is_finite(step), step, 0.0)))
