import tensorflow as tf


class RootMeanSquare(tf.keras.layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(name="gain", shape=(shape[-1],), initializer="ones")

    def call(self, x):
        wide = tf.cast(x, tf.float32)
        unit = wide * tf.math.rsqrt(tf.reduce_mean(tf.square(wide), -1, keepdims=True) + 1e-8)
        return tf.cast(unit * self.gain, x.dtype)
