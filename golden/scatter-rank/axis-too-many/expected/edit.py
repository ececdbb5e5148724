import tensorflow as tf


def clipped(losses):
    over = tf.where(losses > 1)
    return tf.tensor_scatter_nd_update(losses, over, tf.zeros_like(tf.gather_nd(losses, over)))


def halved(losses):
    large = losses > 1
    over = tf.where(large)[..., tf.newaxis]
    halves = tf.boolean_mask(losses, large) / 2
    return tf.tensor_scatter_nd_update(losses, tf.squeeze(over, axis=-1), halves), tf.size(over)


def cleared(losses):
    over = tf.expand_dims(tf.where(losses > 1), 1)
    return tf.tensor_scatter_nd_update(losses, tf.squeeze(over, axis=1), tf.zeros(tf.shape(over)[0]))


def emptied(losses):
    over = tf.reshape(tf.where(losses > 1), [-1, 1, 1])
    return tf.tensor_scatter_nd_update(losses, tf.squeeze(over, axis=-1), tf.zeros_like(tf.gather_nd(losses, tf.squeeze(over, axis=-1))))


def marked():
    rows = tf.constant([[0], [2]])
    return tf.scatter_nd(rows, tf.constant([1.0, 2.0]), [3])


def doubled(losses):
    over = tf.expand_dims(tf.where(losses > 1), -1)
    return tf.tensor_scatter_nd_add(losses, over, tf.gather_nd(losses, over))
