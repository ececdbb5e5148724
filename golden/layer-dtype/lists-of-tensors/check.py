import numpy as np
import tensorflow as tf

from merge import Merge

for policy, dtype in (("float32", tf.float32), ("mixed_float16", tf.float16)):
    tf.keras.mixed_precision.set_global_policy(policy)
    joined, ones = Merge()([tf.ones((1, 1)), tf.ones((1, 2))])
    assert (joined.dtype, ones.shape) == (dtype, (1, 3))
    np.testing.assert_allclose(joined, ones, atol=0.01)
