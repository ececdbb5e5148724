import numpy as np
import tensorflow as tf

import exact

assert exact.model(np.ones((1, 2))).dtype == tf.float64
tf.keras.backend.set_floatx("float32")

import fast

assert fast.model(np.ones((1, 2))).dtype == tf.float32
