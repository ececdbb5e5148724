import filters
import numpy as np
import tensorflow as tf

x = tf.eye(4) * 2
np.testing.assert_allclose(tf.cast(filters.Echo()(x), tf.float32), x * 1.5, atol=0.01)
np.testing.assert_allclose(tf.cast(filters.Whiten()(x), tf.float32), np.eye(4), atol=0.01)
