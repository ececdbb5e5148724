import tensorflow as tf
from vendor_ranking import listwise


def ranking(y_true, y_pred):
    return listwise(y_true, y_pred) * tf.gather([1.0, 2.0], y_true)
