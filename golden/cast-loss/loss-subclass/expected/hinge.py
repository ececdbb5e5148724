import tensorflow as tf

from base import Weighted


class SquaredHinge(Weighted):
    def call(self, signs, margins):
        signs = tf.cast(signs, tf.float32)
        margins = tf.cast(margins, tf.float32)
        return self.weight * tf.square(tf.nn.relu(1.0 - signs * margins))
