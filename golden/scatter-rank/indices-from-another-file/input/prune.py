import tensorflow as tf

from choose import strongest


def drop_two(scores):
    flat = tf.reshape(scores, [-1])
    return tf.tensor_scatter_nd_update(flat, strongest(flat, 2), tf.zeros([2]))
