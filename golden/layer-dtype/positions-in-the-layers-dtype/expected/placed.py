import tensorflow as tf
from tensorflow.keras import layers


class Placed(layers.Layer):
    def call(self, x):
        return tf.cast(x, self.dtype) + tf.cast(tf.range(tf.shape(x)[0]), self.dtype)
