import numpy as np
import tensorflow as tf

import gaps

tf.keras.mixed_precision.set_global_policy("mixed_float16")
layer = tf.keras.layers.Dense(1, kernel_initializer="ones")
masked, penalised = gaps.scores(layer, tf.fill((1, 3), 100.0))
np.testing.assert_allclose(masked, 300)
np.testing.assert_allclose(penalised, 90150)
