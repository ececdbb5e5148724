import tensorflow as tf


class Scaled(tf.keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = tf.keras.layers.Dense(2)

    def call(self, x):
        return self.dense(x) * tf.sqrt(2.0)


def build():
    return tf.keras.Sequential([Scaled(), Scaled(dtype="float32")])
