import keras
import tensorflow as tf


class Capped(keras.layers.Layer):
    def call(self, x):
        limits = tf.cast(tf.range(300, 304), tf.float32)
        capped = keras.ops.minimum(x, limits)
        return capped @ tf.cast(x, capped.dtype)
