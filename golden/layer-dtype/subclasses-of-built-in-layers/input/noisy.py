import tensorflow as tf
from tensorflow.keras import layers


class Shifted(layers.Dense):
    def call(self, x):
        return super().call(x) + tf.ones(2)


class Masked(layers.Dense):
    def call(self, x):
        return tf.matmul(x, self.kernel * tf.eye(2))


class First(layers.Layer):
    def call(self, *inputs):
        return inputs[0] * tf.ones(2)
