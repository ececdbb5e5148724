import tensorflow as tf


class Smooth(tf.keras.layers.Layer):
    def call(self, x):
        system = tf.eye(4) + 0.1
        return x + tf.cast(tf.linalg.solve(system, tf.cast(x, tf.float32)), x.dtype)
