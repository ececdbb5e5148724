import numpy as np
import tensorflow as tf

from spread import Spread

shares = tf.fill((2000, 2), 0.5)
assert np.isinf(Spread()(shares))
assert abs(float(Spread(dtype="float32")(shares)) - 1000) < 1
