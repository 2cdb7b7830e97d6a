"""What an agent thinks at one step: about reality, and if it has a world model, inside its dream."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dreamer.api.inference import parameters, prior_parameters
from dreamer.envs.spaces import Row
from dreamer.nets import nests
from dreamer.trajectory import Carry, Tensors

DRAWS = 100  # Learners share no form of distribution, so a policy is shown by the actions that it draws.
BINS = 21  # Of the histogram of each continuous action.


class Thought(NamedTuple):
    features: np.ndarray  # [F]
    memory: np.ndarray  # [M], after choosing the action.
    action: np.ndarray  # [A], the one that the agent would take in an evaluation.
    policy: list[np.ndarray]  # The share of draws for each choice of a discrete part, or each bin of a continuous one.
    value: float
    # The rest needs a world model.
    reward: float | None = None
    ending: float | None = None
    latents: np.ndarray | None = None  # The distribution of z, as in `Inference`.
    recurrent: np.ndarray | None = None  # h
    observation: dict[str, np.ndarray] | None = None
    seen: dict[str, np.ndarray] | None = None  # What is left of the real images after shrinking or smoothing.


class Thoughts(NamedTuple):
    real: Thought
    dream: Thought | None = None
    surprise: float | None = None


class Mind:
    """That of a model-free agent, which has no dream."""

    def __init__(self, agent: Any) -> None:
        self.agent, self.draws = agent, DRAWS

    def think(self, row: Row, before: Thoughts | None) -> Thoughts:
        """The thoughts on arriving at `row`, whose action need not be the one that the agent chose."""
        agent, (features, memory) = self.agent, self._carried(before and before.real)
        observation = {key: np.asarray(row[key])[None] for key in (*agent.spaces.shapes, "is_first")}
        state = features[None], row["action"][None], memory[None]
        action, after, extras = agent.policy(observation, state, "eval")
        self._restart_draws()
        copies = tf.nest.map_structure(lambda x: np.repeat(x, self.draws, 0), (observation, state))
        policy = self._shares(agent.policy(*copies, "train")[0])
        value = float(agent.reward_scaling.invert(extras["value"])[0])
        return Thoughts(Thought(after[0].numpy()[0], after[2].numpy()[0], action[0], policy, value))

    def learned_reward(self, reward: float) -> float:
        """The reward after `clip_rewards`, which is what predictions refer to."""
        return float(self.agent.reward_scaling.clip(np.float32(reward)))

    def _carried(self, thought: Thought | None) -> tuple[np.ndarray, np.ndarray]:
        if thought:
            return thought.features, thought.memory
        features, _, memory = self.agent.initial_state(1)
        return features.numpy()[0].astype(np.float32), memory.numpy()[0]

    def _restart_draws(self) -> None:
        """With the same random numbers at each step, the bars move only when the policy does."""
        self.agent.noise["train"].reset_from_seed(0)

    def _shares(self, actions: np.ndarray) -> list[np.ndarray]:
        codec = self.agent.spaces.action
        values = actions[:, sum(codec.layout.choices) :].clip(-1, 1)
        histograms = [np.histogram(column, BINS, (-1, 1))[0] / len(actions) for column in values.T]
        return [*(actions[:, group].mean(0) for group in codec.groups), *histograms]


class DreamingMind(Mind):
    """That of an agent with a world model. Reality and the dream pass through its networks as a batch of two."""

    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        self.model = agent.world_model
        if agent.config.acting in ("mppi", "search"):  # Each draw would be a whole search.
            self.draws = 1
        row, memory = agent.spaces.row_type(), agent.initial_state(2)[2]
        specs = {key: tf.TensorSpec(row[key].shape, row[key].base) for key in row.names}
        state = tf.TensorSpec((2, self.model.size)), tf.TensorSpec.from_tensor(memory)
        self._keys, self._step = row.names, agent.compile(self._think, specs, *state)

    def think(self, row: Row, before: Thoughts | None) -> Thoughts:
        carried = [self._carried(thought) for thought in (before[:2] if before else (None, None))]
        self._restart_draws()
        outputs = self._step({key: row[key] for key in self._keys}, *map(np.stack, zip(*carried, strict=True)))
        both, surprise = tf.nest.map_structure(lambda tensor: tensor.numpy(), outputs)
        real, dream = (Thought(**{**side, "policy": self._shares(side["policy"])}) for side in both)
        return Thoughts(real, dream if before else real, float(surprise))

    def _think(self, row: Tensors, features: tf.Tensor, memory: tf.Tensor) -> tuple[list[Any], tf.Tensor]:
        """The fields of `Thought` for reality and the dream, and the surprise, from their last `features` [2, F]."""
        model, noise, context = self.model, self.agent.noise["eval"], self.agent.context
        latents = model.rssm.latents
        with context.arithmetic.acting_precision():
            carries, _, memories = self.agent.unpacked((features, None, memory))
            real, dream = (tf.nest.map_structure(lambda x, i=i: x[i : i + 1], carries) for i in (0, 1))
            sequence = {key: value[None, None] for key, value in row.items()}
            observed = model.observe(sequence, noise, real)
            # Observing in the dream gives the prior that its next state is drawn from, whatever the sequence model.
            posterior, prior = observed.posterior[0], model.observe(sequence, noise, dream).prior[0]
            real, dream = (
                tf.nest.map_structure(lambda x: x[0], observed.carry()),
                model.advance(dream, row["action"][None], noise),
            )
            fields = self._read(tf.nest.map_structure(lambda *x: tf.concat(x, 0), real, dream), memories)
            distributions = parameters(latents, posterior), prior_parameters(latents, prior)
        sides = [tf.nest.map_structure(lambda x, index=index: x[index], fields) for index in (0, 1)]
        images = {key: model.scaling[key] for key, shape in model.shapes.items() if shape.kind == "pixels"}
        sides[0]["seen"] = {key: scaling.invert(scaling(row[key][None]))[0] for key, scaling in images.items()}
        both = [side | {"latents": each[0]} for side, each in zip(sides, distributions, strict=True)]
        return both, latents.kl(posterior, observed.prior[0])[0]

    def _read(self, carries: Carry, memories: Tensors) -> dict[str, Any]:
        """What the policy and the heads make of two `carries`."""
        agent, model, features = self.agent, self.model, carries.features
        action, after, extras = agent.decide("task", "eval", carries, memories["task"])
        draws = action
        if self.draws > 1:
            draws = agent.decide("task", "train", *nests.repeated((carries, memories["task"]), self.draws))[0]
        return {
            "features": tf.cast(features, tf.float32),
            "memory": agent.packed(carries, action, memories | {"task": after})[2],
            "action": action,
            "policy": tf.reshape(draws, (2, self.draws, -1)),
            "value": model.reward_scaling.invert(extras["value"]),
            "reward": model.reward_scaling.invert(model.reward.predict(features)),
            "ending": tf.clip_by_value(1 - model.predict_discount(features) / agent.config.discount, 0.0, 1.0),
            "recurrent": tf.cast(features[:, model.rssm.latents.size : model.rssm.size], tf.float32),
            "observation": {} if model.decoder is None else model.decode(features),
        }
