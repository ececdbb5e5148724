import tensorflow as tf


def boost_first(rates, count):
    first = tf.range(count)
    return tf.tensor_scatter_nd_add(rates, first, tf.gather(rates, first))
