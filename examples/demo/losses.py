import tensorflow as tf


def squared_error(y_true, y_pred):
    return tf.reduce_mean(tf.square(y_true - y_pred))


def without_outliers(errors, limit):
    outliers = tf.reshape(tf.where(errors > limit), [-1])
    return tf.tensor_scatter_nd_update(errors, outliers, tf.zeros_like(errors))
