import numpy as np

from nets import build
from keras import mixed_precision

mixed_precision.set_global_policy("mixed_bfloat16")

build().teach(np.ones((8, 4)), np.ones(8))
