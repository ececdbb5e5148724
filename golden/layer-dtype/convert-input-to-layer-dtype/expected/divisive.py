import tensorflow as tf


class DivisiveNorm(tf.keras.layers.Layer):
    """Divides each channel by a learned mixture of the sizes of all channels."""

    def build(self, shape):
        width = shape[-1]
        self.raw_floor = self.add_weight(name="floor", shape=(width,), initializer="ones")
        self.raw_mixing = self.add_weight(name="mixing", shape=(width, width), initializer="identity")

    @property
    def floor(self):
        return tf.cast(tf.square(self.raw_floor), dtype=self.dtype)

    @property
    def mixing(self):
        return tf.cast(tf.square(self.raw_mixing), dtype=self.dtype)

    def call(self, x):
        x = tf.cast(x, dtype=self.dtype)
        return x / tf.nn.bias_add(tf.matmul(tf.abs(x), self.mixing), self.floor)
