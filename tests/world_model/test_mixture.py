"""The mixture prior, against sums over every value of z."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from scipy import special, stats

from dreamer.nets import Context
from dreamer.world_model.mixture import MixtureLatents
from dreamer.world_model.settings import RssmSettings

GROUPS, CLASSES, WEIGHTS = 4, 3, np.array([0.25, 0.75])
LATENTS = MixtureLatents(Context(), RssmSettings(stoch=GROUPS, discrete=CLASSES, modes=2))
DISTINCT = 20 * np.eye(CLASSES)[[[0] * GROUPS, [2] * GROUPS]]  # In each mode, all groups take the same class.


def prior_stats(modes):
    return tf.constant([[*np.log(WEIGHTS), *modes.ravel()]], tf.float32)


def of_every_z(logits):
    probs = special.softmax(logits, -1)
    return np.array([probs[range(GROUPS), z].prod() for z in itertools.product(range(CLASSES), repeat=GROUPS)])


@pytest.mark.parametrize("distinct", [False, True])
def test_the_kl_bounds_the_true_one_and_is_tight_for_distinct_modes(distinct):
    post, *modes = np.random.default_rng(0).normal(size=(3, GROUPS, CLASSES))
    post, modes = (post + DISTINCT[0], DISTINCT) if distinct else (post, np.array(modes))
    q, each = of_every_z(post), np.array([of_every_z(mode) for mode in modes])
    found = LATENTS.kl(tf.constant(post.reshape(1, -1), tf.float32), prior_stats(modes)).numpy().item()
    assert found == pytest.approx(-np.log(WEIGHTS @ np.exp([-stats.entropy(q, p) for p in each])), rel=1e-4)
    true = stats.entropy(q, WEIGHTS @ each)
    assert found == pytest.approx(true, rel=1e-4) if distinct else found > true
    joint = stats.entropy((WEIGHTS[:, None] * each).ravel())
    assert LATENTS.prior_entropy(prior_stats(modes)).numpy().item() == pytest.approx(joint, rel=1e-4)


def test_a_sample_takes_all_its_groups_from_one_mode():
    drawn = LATENTS.draw_noise(Context().noise, (5000,))
    samples = LATENTS.sample_prior(tf.tile(prior_stats(DISTINCT), (5000, 1)), drawn).numpy()
    classes = samples.reshape(-1, GROUPS, CLASSES).argmax(-1)
    assert np.all(classes == classes[:, :1])
    assert np.bincount(classes[:, 0]) / 5000 == pytest.approx([0.25, 0, 0.75], abs=0.02)
