import tensorflow as tf

ends = tf.scatter_nd([[0], [3]], [5.0, 7.0], shape=[4])
