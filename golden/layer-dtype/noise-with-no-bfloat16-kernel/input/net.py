import tensorflow as tf


class Gain(tf.keras.layers.Layer):
    def call(self, x):
        return x * tf.random.stateless_gamma((1, 4), (1, 2), 2.0)
