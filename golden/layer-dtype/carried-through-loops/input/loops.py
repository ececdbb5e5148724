import tensorflow as tf
from tensorflow.keras import layers


class Folded(layers.Layer):
    def step(self, total, row):
        return total + row

    def call(self, x):
        return tf.foldl(self.step, x, initializer=tf.zeros(2)) * x[0, :]


class Counted(layers.Layer):
    def call(self, x):
        def body(i, total):
            return i + 1, total + x[i]

        _, total = tf.while_loop(lambda i, _: i < 3, body, [0, tf.zeros(2)])
        return total * x[0, :]


class Mapped(layers.Layer):
    def call(self, x):
        return tf.map_fn(lambda row: row + 10 * tf.ones(2), x)[0]
