import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from dreamer import UserError, load_config
from dreamer.behaviors import Behavior, Setup
from dreamer.behaviors.combinations import make_behavior
from dreamer.common.shapes import ActionLayout
from dreamer.nets import Context
from dreamer.trajectory import Trajectory
from tests.helpers import make_agent


def test_a_learner_of_one_choice_sees_combinations_and_the_world_sees_parts():
    class Fourth(Behavior):
        def act(self, observation, mode, noise):
            return tf.one_hot([3], self.setup.actions), {}

        def update(self, experience):
            return experience(lambda seen: self.act(seen, "train", None)).action, self.setup.legal(None)

    def experience(policy):
        action = policy(None)[0]
        assert action.numpy().tolist() == [[0, 1, 0, 0, 1]]
        return Trajectory(None, tf.stack([0 * action, action]), {}, None, None, None, None)

    mask = tf.constant([[False, True, True, True, False]])
    setup = Setup(Context(), load_config(), None, ActionLayout((3, 2)), legal=lambda _: mask)
    actions, legal = make_behavior(Fourth, setup).update(experience)
    assert actions.numpy()[:, 0].tolist() == [[0] * 6, [0, 0, 0, 1, 0, 0]]
    assert np.flatnonzero(legal).tolist() == [2, 4]


def test_apex_scores_new_rows_by_their_combination():
    agent = make_agent("gym real_apex debug", {"apex.n_step": 1, "discount": 0.5}, action=spaces.MultiDiscrete([3, 2]))
    flags = np.zeros(2, bool)
    rows = {"action": np.float32([[0, 1, 0, 0, 1]] * 2), "is_first": flags, "is_terminal": flags}
    rows |= {"reward": np.zeros(2), "extras/q": np.float32([np.arange(6), np.full(6, 10)])}
    assert agent.first_errors(rows)[0] == 0.5 * 10 - 3


def test_too_many_combinations_name_the_learners_that_have_a_head_for_each_part():
    with pytest.raises(UserError, match="These can: actor_critic, mpo, a2c, ppo, trpo"):
        make_agent("gym qrdqn debug", action=spaces.MultiDiscrete([5] * 8))
