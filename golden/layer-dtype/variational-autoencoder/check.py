import numpy as np

import vae

data = np.full((32, 6), 0.9, "float32")
half, single = vae.train(data), vae.train(data, "float32")
assert half.encoder.get_layer("hidden").compute_dtype == "float16"
ours, theirs = (np.mean(model(data)[2]) for model in (half, single))
assert theirs > 0.75, "an untrained decoder gives 0.5"
np.testing.assert_allclose(ours, theirs, rtol=0.05)
