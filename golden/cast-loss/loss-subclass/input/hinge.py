import tensorflow as tf

from base import Weighted


class SquaredHinge(Weighted):
    def call(self, signs, margins):
        return self.weight * tf.square(tf.nn.relu(1.0 - signs * margins))
