"""What an agent thinks at one step: about reality, and if it has a world model, inside its dreams."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dreamer.api.inference import parameters, prior_parameters
from dreamer.envs.spaces import Row
from dreamer.nets import nests
from dreamer.trajectory import Carry, Tensors

DRAWS = 100  # Learners share no form of distribution, so a policy is shown by the actions that it draws.
BINS = 21  # Of the histogram of each continuous action.
DREAMS = 6  # They begin at one moment and get the same actions, so their spread shows how sure the model is.


class Thought(NamedTuple):
    """N is 1 for reality, and counts the dreams once they have left it. A field without N is the first dream's."""

    features: np.ndarray  # [N, F]
    memory: np.ndarray  # [N, M], after choosing the action.
    action: np.ndarray  # [A], the one that the agent would take in an evaluation.
    policy: list[np.ndarray]  # The share of draws for each choice of a discrete part, or each bin of a continuous one.
    value: float
    # The rest needs a world model.
    reward: np.ndarray | None = None  # [N]
    ending: np.ndarray | None = None  # [N]
    latents: np.ndarray | None = None  # The distribution of z, as in `Inference`.
    recurrent: np.ndarray | None = None  # h
    # And these need its decoder.
    observation: dict[str, np.ndarray] | None = None  # [N, ...]
    error: np.ndarray | None = None  # [N], the root mean square distance from the real observation.
    doubt: float | None = None  # That distance between two of the dreams.
    seen: dict[str, np.ndarray] | None = None  # What is left of the real images after shrinking or smoothing.


class Thoughts(NamedTuple):
    real: Thought
    dream: Thought | None = None
    surprise: float | None = None

    def awake(self) -> "Thoughts":
        return self._replace(dream=self.dream and self.real)


class Mind:
    """That of a model-free agent, which has no dream."""

    model: Any = None
    dreams = 0

    def __init__(self, agent: Any, seed: int) -> None:
        self.agent = agent
        self.draws = 1 if agent.acting["task"].needs_model else DRAWS  # Each draw would be a whole search.
        agent.noise["eval"].reset_from_seed(seed)
        agent.exploring = False  # The bars are to show the policy that plays, not the explorer's.

    def think(self, row: Row, before: Thoughts | None) -> Thoughts:
        """The thoughts on arriving at `row`, whose action need not be the one that the agent chose."""
        agent, (features, memory) = self.agent, self._carried(before and before.real)
        observation = {key: np.asarray(row[key])[None] for key in (*agent.spaces.shapes, "is_first")}
        state = features, row["action"][None], memory
        action, after, extras = agent.policy(observation, state, "eval")
        self._restart_draws()
        copies = tf.nest.map_structure(lambda x: np.repeat(x, self.draws, 0), (observation, state))
        policy = self._shares(agent.policy(*copies, "train")[0])
        value = float(agent.reward_scaling.invert(extras["value"])[0])
        return Thoughts(Thought(after[0].numpy(), after[2].numpy(), action[0], policy, value))

    def learned_reward(self, reward: float) -> float:
        """The reward after `clip_rewards`, which is what predictions refer to."""
        return float(self.agent.reward_scaling.clip(np.float32(reward)))

    def _carried(self, thought: Thought | None, count: int = 1) -> list[np.ndarray]:
        """Features [count, F] and memory [count, M]."""
        state = (thought.features, thought.memory) if thought else self.agent.initial_state(1)[::2]
        return [np.repeat(part, count // len(part), 0) for part in state]

    def _restart_draws(self) -> None:
        """With the same random numbers at each step, the bars move only when the policy does."""
        self.agent.noise["train"].reset_from_seed(0)

    def _shares(self, actions: np.ndarray) -> list[np.ndarray]:
        codec = self.agent.spaces.action
        values = actions[:, sum(codec.layout.choices) :].clip(-1, 1)
        histograms = [np.histogram(column, BINS, (-1, 1))[0] / len(actions) for column in values.T]
        return [*(actions[:, group].mean(0) for group in codec.groups), *histograms]


class DreamingMind(Mind):
    """That of an agent with a world model. Reality and the dreams pass through its networks as one batch."""

    dreams = DREAMS

    def __init__(self, agent: Any, seed: int) -> None:
        super().__init__(agent, seed)
        self.model, row = agent.world_model, agent.spaces.row_type()
        specs = {key: tf.TensorSpec(row[key].shape, row[key].base) for key in row.names}
        state = map(tf.TensorSpec.from_tensor, agent.initial_state(1 + DREAMS)[::2])
        self._keys, self._step = row.names, agent.compile(self._think, specs, *state)

    def think(self, row: Row, before: Thoughts | None) -> Thoughts:
        carried = self._carried(before and before.real), self._carried(before and before.dream, DREAMS)
        self._restart_draws()
        outputs = self._step({key: row[key] for key in self._keys}, *map(np.concatenate, zip(*carried, strict=True)))
        sides, surprise = tf.nest.map_structure(lambda tensor: tensor.numpy(), outputs)
        real, dream = (Thought(**side | {"policy": self._shares(side["policy"])}) for side in sides)
        return Thoughts(real, dream if before else real, float(surprise))

    def _think(self, row: Tensors, features: tf.Tensor, memory: tf.Tensor) -> tuple[list[Any], tf.Tensor]:
        """The fields of `Thought` for reality and the dreams, and the surprise. Reality is the state's first row."""
        agent, model, noise = self.agent, self.model, self.agent.noise["eval"]
        latents = model.rssm.latents
        with agent.acting_precision():
            before, _, memories = agent.unpacked((features, None, memory))
            # Whatever the sequence model, observing also gives the prior that the first dream's step is drawn from.
            sequence = {key: tf.stack([value[None]] * 2) for key, value in row.items()}
            with latents.softened():  # As the agent perceives when it acts.
                observed = model.observe(sequence, noise, _rows(before, slice(2)))
            dreams = model.advance(_rows(before, slice(1, None)), tf.stack([row["action"]] * DREAMS), noise)
            carries = tf.nest.map_structure(lambda x, y: tf.concat([x[0], y], 0), observed.carry(), dreams)
            decoded = {} if model.decoder is None else model.decode(carries.features)
            first_two, memory = self._decide(_rows(carries, slice(2)), memories["task"][:2], decoded, row)
            memories["task"] = tf.repeat(memory, [1, DREAMS], 0)
            everyone = self._predict(carries, memories) | {"observation": decoded}
            posterior, prior = observed.posterior[0], observed.prior[:, 0]
            distributions = parameters(latents, posterior)[0], prior_parameters(latents, prior)[1]
            surprise = latents.kl(posterior, prior[:1])[0]
        sides = [
            _rows(first_two, index) | _rows(everyone, rows) | {"latents": distributions[index]}
            for index, rows in enumerate((slice(1), slice(1, None)))
        ]
        images = {key: model.scaling[key] for key, shape in model.shapes.items() if shape.kind == "pixels"}
        sides[0]["seen"] = {key: scaling.invert(scaling(row[key][None]))[0] for key, scaling in images.items()}
        return [side | self._distances(row, side["observation"]) for side in sides], surprise

    def _decide(self, carries: Carry, memory: tf.Tensor, decoded: Tensors, row: Tensors) -> tuple[Tensors, tf.Tensor]:
        """What the policy makes of the `carries` of reality and of a dream, and its next memory."""
        agent, model = self.agent, self.model
        # An offline policy also looks at the readings themselves. In the dream, those are the decoder's.
        readings = {key: tf.stack([row[key]] * 2) for key in agent.spaces.shapes}
        readings |= {key: tf.stack([tf.cast(row[key], x.dtype), x[1]]) for key, x in decoded.items()}
        action, after, extras = agent.decide("task", "eval", carries, memory, readings)
        draws = action
        if self.draws > 1:
            draws = agent.decide("task", "train", *nests.repeated((carries, memory, readings), self.draws))[0]
        return {
            "action": action,
            "policy": tf.reshape(draws, (2, self.draws, -1)),
            "value": model.reward_scaling.invert(extras["value"]),
            "recurrent": tf.cast(carries.features[:, model.rssm.latents.size : model.rssm.size], tf.float32),
        }, after

    def _predict(self, carries: Carry, memories: Tensors) -> dict[str, Any]:
        """What the heads make of all the `carries`, and the state to go on from."""
        agent, model, features = self.agent, self.model, carries.features
        state = agent.packed(carries, tf.zeros((1 + DREAMS, 0)), memories)
        return {
            "features": state[0],
            "memory": state[2],
            "reward": model.reward_scaling.invert(model.reward.predict(features)),
            "ending": tf.clip_by_value(1 - model.predict_discount(features) / agent.config.discount, 0.0, 1.0),
        }

    def _distances(self, row: Tensors, decoded: Tensors) -> Tensors:
        """The error and doubt of observations [N, ...], as the networks see them. Each key weighs the same."""
        errors, doubts = [], []
        for key, values in decoded.items():
            count, scaling = values.shape[0], self.model.scaling[key]
            scaled, real = tf.reshape(scaling(values), (count, -1)), tf.reshape(scaling(row[key][None]), (1, -1))
            read = ~tf.math.is_nan(real)  # Logs may lack a reading.
            total = tf.reduce_sum(tf.where(read, scaled - real, 0.0) ** 2, 1)
            errors.append(total / tf.maximum(1.0, tf.reduce_sum(tf.cast(read, tf.float32))))
            # The mean squared difference of two samples is twice their unbiased variance.
            doubts.append(2 * count / max(count - 1, 1) * tf.reduce_mean(tf.math.reduce_variance(scaled, 0)))
        squares = {"error": errors, "doubt": doubts}
        return {name: tf.sqrt(tf.reduce_mean(each, 0)) for name, each in squares.items() if each}


def _rows(nest: Any, index: int | slice) -> Any:
    return tf.nest.map_structure(lambda x: x[index], nest)
