import numpy as np
import tensorflow as tf

import noisy

tf.keras.mixed_precision.set_global_policy("mixed_float16")
x = tf.ones((1, 2))
np.testing.assert_allclose(noisy.Shifted(2, kernel_initializer="ones")(x), 3)
np.testing.assert_allclose(noisy.Masked(2, kernel_initializer="ones")(x), 1)
np.testing.assert_allclose(noisy.First()(x), 1)
