import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")

cosines = tf.keras.layers.Lambda(lambda x: tf.signal.idct(x), output_shape=(4,))


class LogFactorial(tf.keras.layers.Layer):
    def call(self, x):
        return tf.math.lgamma(x + 1)


class Gain(tf.keras.layers.Layer):
    def call(self, x):
        return x * tf.random.stateless_gamma((1, 4), (1, 2), 2.0, dtype=x.dtype)
