import numpy as np

import duel

data = np.full((16, 2), 0.5, "float32")
half, single = duel.train(data), duel.train(data, "float32")
assert half.judge.layers[0].compute_dtype == "float16"
for ours, theirs in zip(half.get_weights()[:8], single.get_weights()[:8]):
    np.testing.assert_allclose(ours, theirs, atol=0.05)
