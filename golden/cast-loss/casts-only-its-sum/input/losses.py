import tensorflow as tf


def share_error(y_true, y_pred):
    total = tf.reduce_sum(tf.cast(y_pred, tf.float32), -1, keepdims=True)
    return tf.reduce_mean(tf.square(y_pred / total - y_true))
