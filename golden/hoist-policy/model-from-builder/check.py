import numpy as np

from run import run

assert run([np.ones((1, 3), "float32")]).layers[0].compute_dtype == "bfloat16"
