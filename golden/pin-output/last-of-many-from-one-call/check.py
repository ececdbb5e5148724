import keras
import numpy as np

keras.mixed_precision.set_global_policy("mixed_float16")
import main  # noqa: E402

for model in (main.stacked, main.helped):
    assert model(np.ones((2, 3))).dtype == "float32"
    assert model.layers[0].compute_dtype == "float16"
