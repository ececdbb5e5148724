import numpy as np
import tensorflow as tf

import rmse

loss = rmse.rmse
targets = tf.constant([[1.0, 0.0], [0.0, 1.0]])
predictions = tf.constant([[0.75, 0.25], [0.5, 0.125]])
value = loss(targets, tf.cast(predictions, tf.float16))
assert value.dtype == tf.float32
np.testing.assert_array_equal(value, loss(targets, predictions))
