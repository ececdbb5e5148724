import numpy as np
import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

from sparsity import Sparsity

layer = Sparsity()
assert layer(tf.fill((1, 2), 300.0)).dtype == tf.float16
np.testing.assert_allclose(layer.losses[0], 1800.0, rtol=1e-5)
