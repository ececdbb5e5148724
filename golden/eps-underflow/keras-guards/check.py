import numpy as np
import tensorflow as tf

import net

scaled, logs = net.Guarded(dtype="mixed_float16")(tf.zeros((1, 2)))
assert np.isnan(scaled).all() and np.isinf(logs).all()
