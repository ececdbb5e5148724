import tensorflow as tf


class Merge(tf.keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.source = tf.random.Generator.from_seed(1)

    def call(self, parts):
        joined = tf.concat(parts, axis=1) + self.source.normal((1, 1), stddev=0.001)
        return [joined] + [tf.ones((1, 3))]
