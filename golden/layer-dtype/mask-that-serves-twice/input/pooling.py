import tensorflow as tf


class MaskedMean(tf.keras.layers.Layer):
    def call(self, x, lengths):
        keep = tf.cast(tf.sequence_mask(lengths, 4), tf.float32)
        keep = tf.expand_dims(keep, -1)
        inner = tf.tanh(x * keep)
        return (inner + x) * keep
