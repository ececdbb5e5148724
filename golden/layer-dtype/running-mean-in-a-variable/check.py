import numpy as np
import tensorflow as tf

import main

tf.keras.mixed_precision.set_global_policy("mixed_float16")
layer = main.EMA()
assert layer(tf.ones((2, 3))).dtype == tf.float16
np.testing.assert_allclose(layer.m.numpy(), 0.1, rtol=1e-6)
