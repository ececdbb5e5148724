import numpy as np

from rollout import values

assert values([np.ones(2), np.zeros(2)]).shape == (2, 1)
