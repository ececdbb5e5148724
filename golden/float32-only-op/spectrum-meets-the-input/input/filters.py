import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")


class Echo(tf.keras.layers.Layer):
    def call(self, x):
        spectrum = tf.signal.rfft(x)
        return x + tf.signal.irfft(spectrum * 0.5)


class Whiten(tf.keras.layers.Layer):
    def call(self, x):
        return tf.matmul(tf.linalg.inv(x), x)
