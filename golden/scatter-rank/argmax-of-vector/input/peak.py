import tensorflow as tf

votes = tf.constant([1.0, 9.0, 4.0])
winner = tf.argmax(votes)
rest = tf.tensor_scatter_nd_update(votes, winner, 0.0)
