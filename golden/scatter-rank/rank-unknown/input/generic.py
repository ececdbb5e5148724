import tensorflow as tf


def put(tensor, indices, values):
    return tf.tensor_scatter_nd_update(tensor, indices, values)
