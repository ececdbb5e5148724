import tensorflow as tf

from table import weights_for


def weighted_entropy(y_true, y_pred):
    return -weights_for(y_true) * tf.reduce_sum(y_pred * tf.math.log(y_pred), axis=-1)
