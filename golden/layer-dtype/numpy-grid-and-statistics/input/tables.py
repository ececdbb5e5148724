import numpy as np
import tensorflow as tf
from tensorflow.keras import layers


class Placed(layers.Layer):
    def build(self, shape):
        self.cells = tf.constant(np.arange(4100), dtype=tf.float32)

    def call(self, offsets):
        return offsets + self.cells


class Standard(layers.Layer):
    def build(self, shape):
        self.mean = tf.constant([1000.25])

    def call(self, x):
        return (x - self.mean) / 0.25
