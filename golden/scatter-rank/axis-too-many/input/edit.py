import tensorflow as tf


def clipped(losses):
    over = tf.expand_dims(tf.where(losses > 1), -1)
    return tf.tensor_scatter_nd_update(losses, over, tf.zeros_like(losses))


def halved(losses):
    large = losses > 1
    over = tf.where(large)[..., tf.newaxis]
    halves = tf.boolean_mask(losses, large) / 2
    return tf.tensor_scatter_nd_update(losses, over, halves), tf.size(over)


def cleared(losses):
    over = tf.expand_dims(tf.where(losses > 1), 1)
    return tf.tensor_scatter_nd_update(losses, over, tf.zeros(tf.shape(over)[0]))


def emptied(losses):
    over = tf.reshape(tf.where(losses > 1), [-1, 1, 1])
    return tf.tensor_scatter_nd_update(losses, over, tf.zeros_like(losses))


def marked():
    rows = tf.constant([[0], [2]])
    return tf.scatter_nd(rows[:, None], tf.constant([1.0, 2.0]), [3])


def doubled(losses):
    over = tf.expand_dims(tf.where(losses > 1), -1)
    return tf.tensor_scatter_nd_add(losses, over, tf.gather_nd(losses, over))
