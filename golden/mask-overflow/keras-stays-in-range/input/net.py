import tensorflow as tf


class Widened(tf.keras.layers.Layer):
    def call(self, x, padding):
        scores = tf.cast(x, tf.float32) + tf.cast(padding, tf.float32) * -1e9
        return tf.cast(tf.nn.softmax(scores), x.dtype)


class Pinned(tf.keras.layers.Layer):
    def __init__(self):
        super().__init__(dtype="float32")

    def call(self, x, padding):
        return tf.nn.softmax(x + padding * -1e9)


def microseconds(seconds):
    return tf.round(seconds * 1e6)


def lowest(dtype):
    if dtype == tf.float16:
        return tf.float16.min
    return -1e9


class Careful(tf.keras.layers.Layer):
    def call(self, x, padding):
        return tf.nn.softmax(x + tf.cast(padding, x.dtype) * lowest(x.dtype))


def in_float32(scores, padding):
    return tf.nn.softmax(scores - tf.cast(padding, tf.float32) * 1e6)
