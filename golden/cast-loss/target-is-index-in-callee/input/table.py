import tensorflow as tf


def weights_for(classes):
    return tf.gather(tf.constant([0.2, 1.0, 3.0]), classes)
