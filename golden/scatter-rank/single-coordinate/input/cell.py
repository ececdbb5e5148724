import tensorflow as tf


@tf.function(jit_compile=True)
def mark():
    return tf.tensor_scatter_nd_update(tf.zeros([3, 3]), [1, 2], 1.0)
