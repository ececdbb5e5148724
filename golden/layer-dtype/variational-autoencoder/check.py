import numpy as np

import vae

data = np.full((32, 6), 0.9, "float32")
model = vae.train(data)
assert model.encoder.get_layer("hidden").compute_dtype == "float16"
np.testing.assert_allclose(np.mean(model(data)[2]), 0.9, atol=0.06)
