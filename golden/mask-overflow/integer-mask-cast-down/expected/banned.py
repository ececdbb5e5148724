import tensorflow as tf


class Ban(tf.keras.layers.Layer):
    def call(self, logits, banned):
        penalty = tf.cast(tf.cast(banned, tf.int32) * (30000 if logits.dtype == tf.float16 else 999_999_999), logits.dtype)
        return tf.nn.softmax(logits - penalty)
