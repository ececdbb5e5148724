import tensorflow as tf


def focal(truth, probability, gamma):
    return -truth * (1 - probability) ** gamma * tf.math.log(probability)
