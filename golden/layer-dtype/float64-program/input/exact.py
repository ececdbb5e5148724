import tensorflow as tf

tf.keras.backend.set_floatx("float64")


class Shaken(tf.keras.layers.Layer):
    def call(self, x):
        return x + tf.random.normal(tf.shape(x), dtype=tf.keras.backend.floatx())
