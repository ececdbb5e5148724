import tensorflow as tf
from tensorflow.keras import layers


def energy(x):
    return tf.reduce_sum(tf.cast(x, tf.float32) * tf.cast(x, tf.float32))


class PerRow(layers.Layer):
    def call(self, x):
        return energy(x) / tf.cast(tf.shape(x)[0], tf.float32)


class Halves(layers.Layer):
    def call(self, x):
        left = tf.reduce_sum(tf.square(tf.cast(x[:, :1], tf.float32)))
        right = tf.reduce_sum(tf.square(tf.cast(x[:, 1:], tf.float32)))
        return (left + right) / tf.cast(tf.size(x) // 2, tf.float32)


class Running(layers.Layer):
    def call(self, x):
        total = 0.0
        for column in range(2):
            total += tf.reduce_sum(tf.cast(x[:, column], tf.float32) ** 2)
        return total / tf.cast(tf.size(x) // 2, tf.float32)
