import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")


class Running(tf.keras.layers.Layer):
    def call(self, x):
        shifted = tf.concat([tf.ones((1, 2), dtype=self.compute_dtype), x[:-1]], 0)
        return tf.scan(lambda total, row: total + tf.cast(row, tf.float32), shifted, tf.zeros((2,)))
