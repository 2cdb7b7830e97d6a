"""MPO's policy improvement (Abdolmaleki et al. 2018, arXiv 1806.06920 and 1812.02256).

Each function takes S states, with a `weight` [S] that averages to 1.
"""

import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from dreamer.behaviors.policies import Categorical, Normal
from dreamer.behaviors.settings import MpoSettings
from dreamer.nets import Module
from dreamer.nets.distributions import tfd
from dreamer.trajectory import Tensors

sg = tf.stop_gradient


class Duals(Module):
    """Temperatures and KL multipliers, each the softplus of a raw variable."""

    def __init__(self, start: Mapping[str, Any]) -> None:
        self.raw = {name: tf.Variable(value, dtype=tf.float32) for name, value in start.items()}

    def __getitem__(self, name: str) -> tf.Tensor:
        return tf.nn.softplus(self.raw[name]) + 1e-8

    def clamp(self) -> None:
        """Keep the raw values where the softplus still has a gradient."""
        for raw in self.raw.values():
            raw.assign(tf.maximum(raw, -18.0))

    def metrics(self) -> Tensors:
        return {f"mpo_{name}": tf.reduce_mean(self[name]) for name in self.raw}


def e_step(
    score: tf.Tensor, log_prior: tf.Tensor | float, temperature: tf.Tensor, epsilon: float, weight: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Reweigh J actions: q ~ prior * exp(score / temperature), for `score` [J, S].

    Returns q [J, S], the temperature's dual loss, and KL(q || prior), which that loss drives to `epsilon`.
    """
    best = sg(tf.reduce_max(score, 0))  # Subtracted first, or a small temperature loses all precision.
    logits = (sg(score) - best) / temperature + log_prior
    log_total = tf.reduce_logsumexp(logits, 0)
    dual = temperature * epsilon + tf.reduce_mean(weight * (temperature * log_total + best))
    log_q = sg(logits - log_total)
    kl = tf.reduce_mean(weight * tf.reduce_sum(tf.exp(log_q) * (log_q - log_prior), 0))
    return tf.exp(log_q), dual, kl


def constraint(kl: tf.Tensor, multiplier: tf.Tensor, epsilon: float) -> tf.Tensor:
    """The policy pays the multiplier for its KL; the multiplier grows while the KL exceeds `epsilon`."""
    return tf.reduce_sum(sg(multiplier) * kl + multiplier * (epsilon - sg(kl)))


def continuous_loss(
    online: Normal,
    target: Normal,
    actions: tf.Tensor,
    q_values: tf.Tensor,
    weight: tf.Tensor,
    duals: Duals,
    settings: MpoSettings,
) -> tuple[tf.Tensor, Tensors]:
    """For normals [S, A], and `actions` [J, S, A] that were drawn from `target`, with `q_values` [J, S]."""
    uniform = -math.log(actions.shape[0])
    q, dual, kl = e_step(q_values, uniform, duals["temperature"], settings.epsilon, weight)
    penalty = -tf.norm(actions - tf.clip_by_value(actions, -1.0, 1.0), axis=-1)
    q_penalty, penalty_dual, penalty_kl = e_step(
        penalty, uniform, duals["penalty_temperature"], settings.epsilon_penalty, weight
    )
    loss = dual + penalty_dual
    metrics = {"mpo_kl_q_ratio": kl / settings.epsilon, "mpo_kl_penalty_ratio": penalty_kl / settings.epsilon_penalty}

    # The M-step fits mean and scale apart, each under its own bound, so that the scale does not collapse.
    decoupled = {"mean": tfd.Normal(online.loc, target.scale), "std": tfd.Normal(target.loc, online.scale)}
    bounds = {"mean": settings.epsilon_mean, "std": settings.epsilon_std}
    for name, policy in decoupled.items():
        likelihood = tf.reduce_sum((q + q_penalty) * tf.reduce_sum(policy.log_prob(actions), -1), 0)
        kl = tf.reduce_mean(weight[:, None] * tfd.kl_divergence(target.each(), policy), 0)
        loss += constraint(kl, duals[f"alpha_{name}"], bounds[name]) - tf.reduce_mean(weight * likelihood)
        metrics[f"mpo_kl_{name}_ratio"] = tf.reduce_mean(kl) / bounds[name]
    return loss, metrics | {"mpo_std": tf.reduce_mean(online.scale)}


def discrete_loss(
    online: Categorical,
    target: Categorical,
    q_values: tf.Tensor,
    weight: tf.Tensor,
    duals: Duals,
    settings: MpoSettings,
) -> tuple[tf.Tensor, Tensors]:
    """For categoricals [S] over A actions, with `q_values` [S, A]."""
    if target.legal is not None:  # The value of an illegal action is never learned, and must not count as the best.
        q_values = tf.where(target.legal, q_values, tf.reduce_min(q_values, -1, keepdims=True))
    log_prior = tf.transpose(target.log_probs())
    q, dual, kl_q = e_step(tf.transpose(q_values), log_prior, duals["temperature"], settings.epsilon, weight)
    likelihood = tf.reduce_mean(weight * online.log_prob(tf.transpose(q)))
    kl = tf.reduce_mean(weight * target.kl(online))
    entropy = tf.reduce_mean(weight * online.entropy())
    loss = dual + constraint(kl, duals["alpha"], settings.epsilon_discrete) - likelihood - settings.entropy * entropy
    ratios = {"mpo_kl_q_ratio": kl_q / settings.epsilon, "mpo_kl_policy_ratio": kl / settings.epsilon_discrete}
    return loss, ratios
