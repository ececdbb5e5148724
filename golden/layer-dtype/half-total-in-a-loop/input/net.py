import tensorflow as tf


class Shares(tf.keras.layers.Layer):
    def call(self, x):
        wide = tf.cast(x, tf.float32)
        shares = wide / tf.reduce_sum(wide, -1, keepdims=True)
        total = x
        for _ in range(2):
            total += shares
        return total
