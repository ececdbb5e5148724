import tensorflow as tf


class Smooth(tf.keras.layers.Layer):
    def call(self, x):
        system = tf.eye(4) + 0.1
        return x + tf.linalg.solve(system, x)
