import numpy as np
import tensorflow as tf
import years

tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
given = tf.constant([[2001.0], [2002.0]])
*wide, narrow = years.rescalers()
for layer in wide:
    one, two = layer(given).numpy()
    np.testing.assert_allclose(two / one, 2, rtol=1e-5)
assert narrow.compute_dtype == "bfloat16"
np.testing.assert_allclose(years.Restorer()(given), 2010, atol=0.1)
