import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
def wl(w):
    w = K.variable(w)
    def loss(y_true, y_pred):
        y_true = K.cast(y_true, "float32")
        y_pred = K.cast(y_pred, "float32")
        y_pred /= K.sum(y_pred, axis=-1, keepdims=True)
        return -K.sum(y_true * K.log(y_pred) * w, -1)
    return loss
def focal(y_true, y_pred):
    y_pred = tf.cast(y_pred, tf.float32)
    return tf.where(tf.equal(y_true, 1), -tf.math.log(y_pred), -tf.math.log(1 - y_pred))
def oh(y_true, y_pred):
    y_pred = tf.cast(y_pred, tf.float32)
    return tf.reduce_sum(tf.one_hot(y_true, 3) * y_pred)
def dice(y_true, y_pred):
    y_true = K.cast(y_true, "float32")
    y_pred = K.cast(y_pred, "float32")
    return K.sum(K.flatten(y_true) * K.flatten(y_pred))
def dl(y_true, y_pred): return 1 - dice(y_true, y_pred)
def f(y_true, y_pred):
    y_pred = tf.cast(y_pred, "float64" if y_pred.dtype == "float64" else "float32")
    y_true = tf.cast(y_true, y_pred.dtype)
    return K.mean(K.abs(y_true - y_pred))
