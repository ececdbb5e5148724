import tensorflow as tf


def boost_first(rates, count):
    first = tf.range(count)
    return tf.tensor_scatter_nd_add(rates, tf.reshape(first, [-1, 1]), tf.gather(rates, first))
