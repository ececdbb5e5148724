import tensorflow as tf
from tensorflow.keras.layers import Layer


class Leaky(Layer):
    def __init__(self):
        super().__init__()
        self.state_size = 3
        self.leak = tf.constant(0.999)

    def call(self, x, states):
        level = self.leak * states[0] + x
        return level, [level]


class Scanned(Layer):
    def call(self, x):
        decay = tf.constant(0.999)
        return tf.scan(lambda level, new: decay * level + new, x)


class Blend(Layer):
    def __init__(self, blend):
        super().__init__()
        self.blend = blend

    def call(self, x):
        return self.blend(x * tf.constant(0.05), x)
