import tensorflow as tf
from tensorflow.keras import layers


class Placed(layers.Layer):
    def call(self, x):
        return x + tf.cast(tf.range(tf.shape(x)[0]), self.dtype)
