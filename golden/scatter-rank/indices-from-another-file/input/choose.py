import tensorflow as tf


def strongest(scores, count):
    _, positions = tf.math.top_k(tf.reshape(scores, [-1]), k=count)
    return positions
