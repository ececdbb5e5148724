import tensorflow as tf
from tensorflow.keras import layers


class Shifted(layers.Dense):
    def call(self, x):
        return super().call(x) + tf.ones(2, dtype=self.compute_dtype)


class Masked(layers.Dense):
    def call(self, x):
        return tf.matmul(x, self.kernel * tf.cast(tf.eye(2), self.compute_dtype))


class First(layers.Layer):
    def call(self, *inputs):
        return inputs[0] * tf.ones(2, dtype=inputs[0].dtype)
