import tensorflow as tf


class Modulate(tf.keras.layers.Layer):
    def call(self, features, strength):
        return features * tf.cast(strength, features.dtype)


def apply(features):
    return Modulate()(features, tf.ones((1, 2)))
