import tensorflow as tf

from attend import attend


class Causal(tf.keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.project = tf.keras.layers.Dense(4)

    def call(self, x):
        size = tf.shape(x)[1]
        blocked = tf.linalg.band_part(tf.ones((size, size)), 0, -1)
        return x + attend(self.project(x), x, x, blocked)
