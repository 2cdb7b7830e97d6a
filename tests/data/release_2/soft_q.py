# soft_q.py
import tensorflow as tf

from dreamer.behaviors import Behavior, lambda_returns
from dreamer.nets import Mlp, Optimizer


class SoftQ(Behavior):
    action_kinds = ("discrete",)  # Any other action space is refused.

    def __init__(self, setup):
        super().__init__(setup)
        self.config = setup.config.soft_q
        self.encoder = setup.encoder()  # In imagination, the identity on the model's features.
        self.q, self.target = (Mlp(setup.context, self.encoder.size, [64, 64], setup.actions) for _ in range(2))
        self.target.follow(self.q)
        self.opt = Optimizer(setup.context, "soft_q", self.q, self.config.opt)

    def act(self, observation, mode, noise):
        logits = self.q(self.encoder(observation)) / self.config.temperature
        if mode == "train":  # Gumbel noise turns the maximum into a sample.
            logits -= tf.math.log(-tf.math.log(noise.uniform(tf.shape(logits))))
        return tf.one_hot(tf.argmax(logits, -1), self.setup.actions), {}

    def value(self, observation):
        return tf.reduce_max(self.q(self.encoder(observation)), -1)

    def update(self, experience):
        trajectory = experience(lambda seen: self.act(seen, "train", self.setup.context.noise))
        features, temperature = self.encoder(trajectory.observation), self.config.temperature
        soft_value = temperature * tf.reduce_logsumexp(self.target(features) / temperature, -1)
        returns = lambda_returns(trajectory, soft_value, lambda_=0.0)
        with self.opt.tape() as tape:
            # The action taken at row t is stored in row t + 1, and so is its weight.
            errors = returns - tf.reduce_sum(self.q(features[:-1]) * trajectory.action[1:], -1)
            loss = tf.reduce_mean(trajectory.weight[1:] * errors**2)
        metrics = self.opt.step(tape, loss)
        self.target.follow(self.q, 0.1)
        return metrics, errors
