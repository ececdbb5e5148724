import numpy as np
from tensorflow import keras

keras.mixed_precision.set_global_policy("mixed_bfloat16")
import nets

for model in (nets.sliced(), nets.stacked(), nets.whole()):
    first, second = (np.asarray(model(np.full((1, 2), n)), "float32") for n in (1024, 1025))
    assert (first != second).any(), "two ids share a row"
