import tensorflow as tf


def attend(q, k, v, blocked):
    scores = tf.matmul(q, k, transpose_b=True)
    scores = scores / tf.cast(tf.sqrt(tf.cast(tf.shape(k)[-1], tf.float32)), scores.dtype)
    scores = tf.cast(scores, tf.float32)
    scores += blocked * -1e9
    return tf.matmul(tf.cast(tf.nn.softmax(scores), v.dtype), v)
