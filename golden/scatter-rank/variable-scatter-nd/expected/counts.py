import tensorflow as tf

counts = tf.Variable(tf.zeros([4]))
slots = tf.range(3)
counts.scatter_nd_add(tf.reshape(slots, [-1, 1]), tf.ones([3]))
