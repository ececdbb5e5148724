import tensorflow as tf
from tensorflow.keras import layers


class Jitter(layers.Layer):
    def call(self, x):
        noise = tf.random.normal((2,))
        doubled = 2 * x
        return doubled + noise
