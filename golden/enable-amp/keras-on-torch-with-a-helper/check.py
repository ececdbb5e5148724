import runpy
from pathlib import Path

import keras
import numpy as np

results = []
for folder in (Path(__file__).parent / "input", Path()):
    keras.utils.set_random_seed(0)
    results.append(runpy.run_path(str(folder / "train.py"))["models"])
for was, now in zip(*results):
    assert now.hidden.compute_dtype == "float16"
    for old, new in zip(was.get_weights(), now.get_weights()):
        np.testing.assert_allclose(new, old, atol=3e-3)
