"""Fit the network."""

import numpy as np
from tensorflow.keras import mixed_precision

mixed_precision.set_global_policy("mixed_bfloat16")

from network import model

model.compile("sgd", "mse")
model.fit(np.ones((8, 4)), np.ones((8, 1)), verbose=0)
