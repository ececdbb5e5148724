import tensorflow as tf


class Guarded(tf.keras.layers.Layer):
    def __init__(self, eps=1e-9, **kwargs):
        super().__init__(**kwargs)
        self.eps = eps

    def call(self, x):
        chance = tf.clip_by_value(x + 1, 0.0, 1 - tf.keras.backend.epsilon())
        return x / (tf.reduce_sum(x) + self.eps), tf.math.log(1 - chance)
