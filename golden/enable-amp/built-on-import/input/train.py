"""Fit the network."""

import numpy as np

from network import model

model.compile("sgd", "mse")
model.fit(np.ones((8, 4)), np.ones((8, 1)), verbose=0)
