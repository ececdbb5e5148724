import tensorflow as tf
from tensorflow.keras import layers


def penalty_of(keep):
    return tf.where(keep, 0.0, -1e9)


class Attend(layers.Layer):
    def call(self, scores, keep):
        penalty = penalty_of(keep)
        return tf.nn.softmax(scores + tf.cast(penalty, scores.dtype))
