import numpy as np
import tensorflow as tf

import main

x = tf.reshape(tf.range(8.0), (4, 2))
wanted = main.Smooth()(x)
tf.keras.mixed_precision.set_global_policy("mixed_float16")
np.testing.assert_allclose(main.Smooth()(x), wanted, rtol=2e-3, atol=2e-3)
