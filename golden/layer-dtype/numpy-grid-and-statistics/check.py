import numpy as np
import tensorflow as tf

import tables

tf.keras.mixed_precision.set_global_policy("mixed_float16")
np.testing.assert_allclose(tables.Placed()(tf.constant([0.5])), np.arange(4100) + 0.5)
np.testing.assert_allclose(tables.Standard()(tf.constant([1000.0])), [-1])
