import keras
import tensorflow as tf

keras.mixed_precision.set_global_policy("mixed_float16")


def roughness(field):
    total = tf.reduce_sum(tf.square(tf.cast(field[:, 1:] - field[:, :-1], tf.float32)))
    return total / tf.cast(tf.size(field), tf.float32)


class Smoother(keras.Model):
    def __init__(self):
        super().__init__()
        self.net = keras.layers.Dense(4, kernel_initializer="identity")
        self.out = keras.layers.Dense(1, dtype="float32")

    def call(self, x):
        return self.out(self.net(x))

    def test_step(self, x):
        return {"roughness": 2 * roughness(self.net(x))}
