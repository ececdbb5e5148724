import tensorflow as tf


def blend(a, b):
    return a + b


class Both(tf.keras.layers.Layer):
    def call(self, x):
        return blend(x, tf.ones((2,))), blend(tf.zeros((2,)), x)
