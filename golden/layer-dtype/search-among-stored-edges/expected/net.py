import tensorflow as tf


class Bins(tf.keras.layers.Layer):
    def call(self, x):
        return tf.searchsorted(tf.constant([[0.1, 0.75, 1.5]]), tf.cast(x, tf.float32))
