import numpy as np
import tensorflow as tf

import scores

tf.keras.mixed_precision.set_global_policy("mixed_float16")
keep = tf.constant([[False, False], [True, False]])
np.testing.assert_allclose(scores.Attend()(tf.ones((2, 2)), keep), [[0.5, 0.5], [1, 0]])
