import numpy as np
import tensorflow as tf

import waves

tf.keras.mixed_precision.set_global_policy("mixed_float16")
t = np.array([[0.7001]], "float32")
np.testing.assert_allclose(waves.build()(t), np.sin(t * 2.0 ** np.arange(13)), atol=1e-2)
