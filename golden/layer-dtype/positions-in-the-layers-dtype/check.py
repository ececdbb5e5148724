import numpy as np
import tensorflow as tf

from placed import Placed

for policy in ("mixed_bfloat16", "float64"):
    np.testing.assert_allclose(Placed(dtype=policy)(tf.ones(300)), np.arange(300) + 1)
