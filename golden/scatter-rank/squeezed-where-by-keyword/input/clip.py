import tensorflow as tf


def halve_large(values):
    large = tf.squeeze(tf.where(values > 10))
    halves = tf.boolean_mask(values, values > 10) / 2
    return tf.tensor_scatter_nd_update(tensor=values, indices=large, updates=halves)
