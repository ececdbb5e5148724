import tensorflow as tf

LARGE = 1e30


def attend(scores, keep):
    scores = scores - (3e4 if scores.dtype == tf.float16 else LARGE) * (1.0 - tf.cast(keep, scores.dtype))
    return tf.nn.softmax(scores)


class Weights(tf.keras.layers.Layer):
    def call(self, x, keep):
        chosen = tf.where(keep, x, -3e4 if x.dtype == tf.float16 else -1e9)
        padded = tf.where(keep, x, tf.ones_like(x) * (-3e4 if x.dtype == tf.float16 else -(2**32) + 1))
        told = tf.where(keep, x, tf.constant(-3e4 if self.compute_dtype == tf.float16 else -1e9, dtype=self.compute_dtype))
        return tf.stack([attend(x, keep), *map(tf.nn.softmax, (chosen, padded, told))])
