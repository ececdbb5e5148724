import tensorflow as tf


def gap_loss(y_true, y_pred):
    y_pred = tf.convert_to_tensor(y_pred)
    y_pred = tf.cast(y_pred, "float64" if y_pred.dtype == "float64" else "float32")
    y_true = tf.cast(y_true, y_pred.dtype)
    return tf.math.log(y_pred) - y_true
