import numpy as np
import tensorflow as tf
import years

tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
given = tf.constant([[2001.0], [2002.0]])
*wide, narrow = years.rescalers()
for layer in wide:
    np.testing.assert_allclose(layer(given), [[0.1], [0.2]], rtol=1e-6)
assert narrow.compute_dtype == "bfloat16"
np.testing.assert_allclose(years.Restorer()(given), 2010, atol=0.1)
