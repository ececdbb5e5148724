import tensorflow as tf

row = tf.zeros([4])
two = tf.range(2)
results = [
    tf.tensor_scatter_nd_update(row, two[:, None], tf.ones([2])),
    tf.tensor_scatter_nd_update(row, two[..., tf.newaxis], tf.ones([2])),
    tf.tensor_scatter_nd_max(row, tf.expand_dims(two, -1), tf.ones([2])),
    tf.tensor_scatter_nd_add(row, [[i] for i in range(2)], tf.ones([2])),
    tf.scatter_nd(tf.reshape(two, (2, 1)), tf.ones([2]), [4]),
]
