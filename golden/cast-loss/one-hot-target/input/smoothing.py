import tensorflow as tf


def smoothed(y_true, y_pred):
    soft = tf.one_hot(y_true, 3) * 0.9 + 0.1 / 3
    return -tf.reduce_sum(soft * tf.nn.log_softmax(y_pred), axis=-1)
