import tensorflow as tf


def presence(y_true, y_pred):
    y_pred = tf.cast(y_pred, tf.float32)
    return -tf.math.log(tf.where(y_true, y_pred, 1.0 - y_pred) + 1e-8)
