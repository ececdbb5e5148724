import tensorflow as tf

SCALE = tf.constant(1e-12, tf.float64)


def residual(y_true, y_pred):
    return tf.reduce_sum(tf.abs(y_true - y_pred)) / SCALE


gap = residual(tf.constant([1.0], tf.float64), tf.constant([1.0 + 1e-12], tf.float64))
