import pickle

import numpy as np
import train

assert train.model.get_layer("code").compute_dtype == "bfloat16"
assert np.load("codes.npy").dtype == "float32"
assert [array.dtype for array in train.activations] == ["float32", "float32"]
assert pickle.loads(train.stored).get_layer("code").compute_dtype == "float32"
