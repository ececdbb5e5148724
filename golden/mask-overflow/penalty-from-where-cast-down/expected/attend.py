import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")


class Attend(tf.keras.layers.Layer):
    def call(self, scores, links):
        penalty = tf.where(links == 0.0, -3e4 if scores.dtype == tf.float16 else -1e10, 0.0)
        penalty = tf.cast(penalty, dtype=scores.dtype)
        return tf.nn.softmax(scores + penalty)
