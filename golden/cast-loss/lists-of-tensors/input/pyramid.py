import tensorflow as tf


def pyramid(y_true, y_pred):
    total = 0.0
    for wanted, got in zip(y_true, y_pred):
        total += tf.reduce_mean(tf.abs(wanted - tf.cast(got, tf.float32)))
    return total
