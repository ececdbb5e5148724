import tensorflow as tf


def presence(y_true, y_pred):
    return -tf.math.log(tf.where(y_true, y_pred, 1.0 - y_pred) + 1e-8)
