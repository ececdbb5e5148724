import tensorflow as tf

counts = tf.Variable(tf.zeros([4]))
slots = tf.range(3)
counts.scatter_nd_add(slots, tf.ones([3]))
