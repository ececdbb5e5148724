import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
class EMA(layers.Layer):
    def build(self, s):
        self.m = tf.Variable(tf.zeros(s[-1]), trainable=False)
    def call(self, x):
        self.m.assign(0.9 * self.m + 0.1 * tf.reduce_mean(tf.cast(x, tf.float32), 0))
        return tf.cast(tf.cast(x, tf.float32) - self.m, self.compute_dtype)
