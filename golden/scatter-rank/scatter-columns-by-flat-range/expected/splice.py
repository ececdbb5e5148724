import tensorflow as tf


def overwrite_start(signal, opening):
    """Do what `signal[:, :k] = opening` does in NumPy."""
    columns = list(range(opening.shape[-1]))
    return tf.transpose(tf.tensor_scatter_nd_update(tf.transpose(signal), tf.reshape(columns, [-1, 1]), tf.transpose(opening)))


def example():
    signal = tf.random.normal((4, 16))
    opening = tf.random.normal((4, 3))
    return signal, opening, overwrite_start(signal, opening)
