import tensorflow as tf


def focal(truth, probability, gamma):
    truth = tf.cast(truth, tf.float32)
    probability = tf.cast(probability, tf.float32)
    return -truth * (1 - probability) ** gamma * tf.math.log(probability)
