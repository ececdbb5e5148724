import tensorflow as tf


def masked_softmax(scores):
    return tf.nn.softmax(scores + tf.cast(scores > 0.6, tf.keras.backend.floatx()) * -1e9)


class Attend(tf.keras.layers.Layer):
    def call(self, x):
        return masked_softmax(x)
