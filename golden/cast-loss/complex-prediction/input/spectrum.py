import tensorflow as tf


def spectral(y_true, y_pred):
    gap = y_true - y_pred
    return tf.reduce_mean(tf.math.real(gap * tf.math.conj(gap)))


value = spectral(tf.complex([0.0], [2.0]), tf.complex([0.0], [0.0]))
