import numpy as np

from policy import Policy

assert Policy().act(np.zeros(4)) in (0, 1)
