import tensorflow as tf

from losses import share_error

y_true, y_pred = tf.constant([[0.5, 0.5]]), tf.constant([[1.0, 3.0]])
assert share_error(y_true, tf.cast(y_pred, tf.float16)) == share_error(y_true, y_pred)
