"""`rssm.soft_share`: the model trains on samples and means, behaviours meet means, and forecasts get samples."""

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import make_agent, random_batch


@pytest.mark.parametrize(("share", "trained", "met"), [(0.0, [False] * 4, False), (0.5, [True, False] * 2, True)])
def test_who_gets_means(share, trained, met):
    agent = make_agent("gym debug", {"rssm.soft_share": share})
    model, noise, batch = (
        agent.world_model,
        agent.context.noise,
        tf.nest.map_structure(tf.constant, random_batch(agent)),
    )

    def is_soft(features):
        z = features[..., : model.rssm.latents.size].numpy()
        return (np.abs(z - z.round()).max(-1) > 1e-3).tolist()

    start, action = model.initial(4), batch["action"][:, 1]
    assert is_soft(model.loss(batch)[1].features[:, -1]) == trained
    assert (
        is_soft(agent.perceive(start, action, {k: x[:, 1] for k, x in batch.items()}, noise)[0].features) == [met] * 4
    )
    assert is_soft(model.imagine(lambda _: (action, {}), start, tf.zeros(4, bool)).observation[-1]) == [met] * 4
    assert is_soft(model.step(start, action, noise)[0].features) == [met] * 4
    assert is_soft(model.advance(start, action, noise).features) == [False] * 4
