# lstm.py
import tensorflow as tf

from dreamer import setting
from dreamer.nets import Dense, Layer
from dreamer.world_model import Core


class Lstm(Core):
    class Settings(Core.Settings):
        """LSTM core"""

        forget_bias: float = setting(1.0, "added to the forget gate")

    def __init__(self, context, settings, stoch, actions):
        self.size = 2 * settings.deter
        self.forget_bias = settings.forget_bias
        self.input = Layer(context, stoch + actions, settings.hidden, settings.act, settings.norm)
        self.gates = Dense(context, settings.hidden + settings.deter, 4 * settings.deter)

    def __call__(self, deter, stoch, action):
        output, cell = tf.split(deter, 2, -1)
        write, forget, show, candidate = tf.split(self.gates(self.input(stoch, action), output), 4, -1)
        cell = tf.sigmoid(forget + self.forget_bias) * cell + tf.sigmoid(write) * tf.tanh(candidate)
        return tf.concat([tf.sigmoid(show) * tf.tanh(cell), cell], -1)
