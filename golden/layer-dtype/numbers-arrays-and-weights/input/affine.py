import math

import numpy as np
import tensorflow as tf


class Affine(tf.keras.layers.Layer):
    def __init__(self, shift=0.5):
        super().__init__()
        self.shift = shift
        self.signs = np.array([1.0, -1.0], "float32")

    def build(self, shape):
        self.kernel = self.add_weight(name="kernel", shape=(2, 2), dtype="float32")

    def call(self, x):
        y = tf.matmul(x, self.kernel) * self.signs / math.sqrt(2) + self.shift
        return y + tf.zeros_like(y) * tf.cast(y > 0, y.dtype) + tf.ones((2,), self.compute_dtype)
