import tensorflow as tf
from tensorflow.keras.layers import Layer


class Decay(Layer):
    def __init__(self, decay):
        super().__init__()
        self.decay = tf.constant(decay)

    @tf.function
    def call(self, x):
        level = tf.cast(x[:, 0], tf.float32)
        for step in tf.range(1, tf.shape(x)[1]):
            level = self.decay * level + tf.cast(x[:, step], tf.float32)
        return level


class Total(Layer):
    def call(self, x):
        total = tf.zeros((1,))
        for step in range(x.shape[1]):
            total = total + tf.cast(x[:, step], tf.float32)
        return total


class Scanned(Layer):
    def call(self, x):
        decay = tf.constant(0.999)
        steps = tf.transpose(x)
        return tf.scan(lambda level, new: decay * level + tf.cast(new, tf.float32), steps, tf.cast(steps[0], tf.float32))[-1]


class Remainder(Layer):
    def call(self, x):
        small = tf.cast(x[:, 0], tf.float32) * tf.constant(0.05)
        return (tf.exp(small) - 1 - small) / small**2


class Formula(Layer):
    def __init__(self, text):
        super().__init__()
        self.formula = eval(f"lambda u: {text}")

    def call(self, x):
        return x[:, 0] * tf.cast(self.formula(tf.cast(x[:, 0], tf.float32) * tf.constant(0.001)), x.dtype)


class Centred(Layer):
    def call(self, x):
        return tf.cast((tf.cast(x[:, 0], tf.float32) - tf.constant(0.999)) * 100, self.compute_dtype)


class Scaled(Layer):
    def call(self, x):
        return x[:, 0] * tf.cast(tf.constant(0.05), x.dtype)
