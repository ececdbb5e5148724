import math

import tensorflow as tf
from tensorflow.keras import backend as K
from tensorflow.keras.losses import Loss


class PairLoss(Loss):
    def call(self, y_true, y_pred):
        y_true = tf.cast(y_true, tf.float32)
        y_pred = tf.cast(y_pred, tf.float32)
        same = tf.matmul(y_true, y_true, transpose_b=True)
        return K.binary_crossentropy(same, y_pred)


class BandedPairLoss(PairLoss):
    """Counts only the pairs whose error lies between two limits."""

    def __init__(self, least=0.05, most=0.95, **kwargs):
        super().__init__(**kwargs)
        self.least, self.most = least, most

    def call(self, y_true, y_pred):
        y_true = tf.cast(y_true, tf.float32)
        y_pred = tf.cast(y_pred, tf.float32)
        each = super().call(y_true, y_pred)
        inside = (each > -math.log(1 - self.least)) & (each < -math.log(1 - self.most))
        return each * tf.cast(inside, y_pred.dtype)
