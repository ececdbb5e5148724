import tensorflow as tf
from tensorflow.keras import layers


class Lengths(layers.Layer):
    def call(self, x):
        return tf.norm(x, axis=-1), tf.reduce_sum(tf.square(tf.cast(x, tf.float32)))
