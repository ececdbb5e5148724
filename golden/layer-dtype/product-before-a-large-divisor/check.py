import numpy as np
import tensorflow as tf

import main

tf.keras.mixed_precision.set_global_policy("mixed_float16")
np.testing.assert_allclose(main.Gram()(tf.ones((1, 256, 256, 1))), 1.0)
