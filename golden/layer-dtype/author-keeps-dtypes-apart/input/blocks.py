import tensorflow as tf


class Block(tf.keras.layers.Layer):
    def __init__(self, normalise):
        super().__init__()
        self.normalise = normalise
        self.norm = tf.keras.layers.LayerNormalization(dtype="float32")
        self.dense = tf.keras.layers.Dense(2)

    def call(self, x):
        change = self.dense(x)
        if self.normalise:
            x = self.norm(x)
            change = tf.cast(change, tf.float32)
        return x + change


class Halve(tf.keras.layers.Layer):
    def call(self, x):
        if x.dtype == tf.float32:
            return x / tf.constant(2.0)
        return x / 2
