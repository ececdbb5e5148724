import os

import tensorflow as tf

STEPS = {"float32": 1e-2, "float64": 1e-9}


def soft(y_true, y_pred):
    return tf.reduce_mean(tf.sqrt(tf.square(y_pred - y_true) + 1.0))


def squared(y_true, y_pred):
    return tf.reduce_mean(tf.square(y_pred - y_true))


def slope(loss, precision, step):
    target, at = tf.zeros(1, precision), tf.ones(1, precision)
    return float(loss(target, at + step) - loss(target, at - step)) / (2 * step)


def by_table():
    return [slope(soft, name, step) for name, step in STEPS.items()]


def by_setting():
    return slope(squared, os.environ["PRECISION"], 1e-9)
