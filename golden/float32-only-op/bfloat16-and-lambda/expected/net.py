import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")

cosines = tf.keras.layers.Lambda(lambda x: tf.signal.idct(tf.cast(x, tf.float32)), output_shape=(4,))


class LogFactorial(tf.keras.layers.Layer):
    def call(self, x):
        return tf.math.lgamma(tf.cast(x + 1, tf.float32))


class Gain(tf.keras.layers.Layer):
    def call(self, x):
        return x * tf.random.stateless_gamma((1, 4), (1, 2), 2.0, dtype=x.dtype)
