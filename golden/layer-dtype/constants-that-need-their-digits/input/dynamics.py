import tensorflow as tf
from tensorflow.keras.layers import Layer


class Decay(Layer):
    def __init__(self, decay):
        super().__init__()
        self.decay = tf.constant(decay)

    @tf.function
    def call(self, x):
        level = x[:, 0]
        for step in tf.range(1, tf.shape(x)[1]):
            level = self.decay * level + x[:, step]
        return level


class Total(Layer):
    def call(self, x):
        total = tf.zeros((1,))
        for step in range(x.shape[1]):
            total = total + x[:, step]
        return total


class Scanned(Layer):
    def call(self, x):
        decay = tf.constant(0.999)
        steps = tf.transpose(x)
        return tf.scan(lambda level, new: decay * level + new, steps, steps[0])[-1]


class Remainder(Layer):
    def call(self, x):
        small = x[:, 0] * tf.constant(0.05)
        return (tf.exp(small) - 1 - small) / small**2


class Formula(Layer):
    def __init__(self, text):
        super().__init__()
        self.formula = eval(f"lambda u: {text}")

    def call(self, x):
        return x[:, 0] * self.formula(x[:, 0] * tf.constant(0.001))


class Centred(Layer):
    def call(self, x):
        return (x[:, 0] - tf.constant(0.999)) * 100


class Scaled(Layer):
    def call(self, x):
        return x[:, 0] * tf.constant(0.05)
