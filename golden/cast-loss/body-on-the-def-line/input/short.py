import tensorflow as tf


def mae(y_true, y_pred): return tf.reduce_mean(tf.abs(y_true - y_pred))
