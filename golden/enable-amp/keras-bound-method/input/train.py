import numpy as np

from nets import build

build().teach(np.ones((8, 4)), np.ones(8))
