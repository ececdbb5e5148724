import numpy as np
import tensorflow as tf

import means

tf.keras.mixed_precision.set_global_policy("mixed_float16")
for layer in (means.PerRow(), means.Halves(), means.Running()):
    np.testing.assert_allclose(layer(tf.fill((1000, 2), 10.0)), 200)
