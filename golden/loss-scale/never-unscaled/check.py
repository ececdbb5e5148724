import numpy as np
import tensorflow as tf

import descent

# The true gradient of each weight is 1e-8, which is 0 in float16.
descent.net.set_weights([np.ones((1, 1))])
for _ in range(2):
    loss = descent.step(tf.ones((1, 1)))
np.testing.assert_allclose(descent.net.get_weights()[0], 0.8, rtol=0.01)
np.testing.assert_allclose(loss, 0.9e-8, rtol=0.01)
