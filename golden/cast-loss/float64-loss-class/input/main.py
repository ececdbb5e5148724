import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
class L(keras.losses.Loss):
    def __init__(self):
        super().__init__(dtype="float64")
        self.w = tf.constant([1., 2.], dtype=tf.float64)
    def call(self, y_true, y_pred):
        return tf.reduce_mean(self.w * tf.square(y_true - y_pred))
