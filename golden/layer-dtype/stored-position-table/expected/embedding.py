import numpy as np
import tensorflow as tf


def waves(length, depth):
    angles = np.arange(length)[:, None] / 100 ** (np.arange(depth) / depth)
    return tf.cast(np.sin(angles), dtype=tf.float32)


class Positioned(tf.keras.layers.Layer):
    def __init__(self, depth, **kwargs):
        super().__init__(**kwargs)
        self.depth = depth
        self.table = waves(400, depth)

    def call(self, x):
        x *= tf.cast(tf.math.sqrt(tf.cast(self.depth, tf.float32)), x.dtype)
        return x + tf.cast(self.table[tf.newaxis, : tf.shape(x)[1], :], x.dtype)
