import tensorflow as tf


class Floor(tf.keras.layers.Layer):
    def __init__(self, tiny=1e-3, **kwargs):
        super().__init__(**kwargs)
        self.tiny = tiny
        self.extra = self.add_weight(name="extra", shape=(), dtype=self.dtype, initializer="ones")

    def call(self, x):
        least = tf.abs(tf.cast(self.tiny, dtype=self.dtype))
        least = tf.cast(least, self.compute_dtype)
        least += tf.abs(self.extra)
        return tf.math.rsqrt(tf.square(x) + least)
