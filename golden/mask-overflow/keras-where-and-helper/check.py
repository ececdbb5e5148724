import numpy as np
import tensorflow as tf

import net

x = tf.constant([[-20.0, -30.0], [-20.0, -20.0]])
keep = tf.constant([[True, False], [False, False]])
for policy in ("float32", "mixed_bfloat16", "mixed_float16"):
    found = tf.cast(net.Weights(dtype=policy)(x, keep), tf.float32)
    np.testing.assert_allclose(found, [[[1, 0], [0.5, 0.5]]] * 4)
