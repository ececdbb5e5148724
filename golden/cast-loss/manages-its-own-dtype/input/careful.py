import tensorflow as tf


def casts(y_true, y_pred):
    return tf.abs(tf.cast(y_true, tf.float32) - tf.cast(y_pred, tf.float32))


def branches(y_true, y_pred):
    tiny = 1e-4 if y_pred.dtype in (tf.float16, tf.bfloat16) else 1e-9
    return -tf.cast(y_true, y_pred.dtype) * tf.math.log(y_pred + tiny)


def configurable(y_true, y_pred, dtype=tf.float32):
    return tf.reduce_mean(tf.square(y_true - y_pred)) * tf.ones((), dtype)
