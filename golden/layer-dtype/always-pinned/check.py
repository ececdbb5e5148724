import numpy as np
import tensorflow as tf

import fixed


def run():
    tf.keras.utils.set_random_seed(0)
    return fixed.run(tf.ones((1, 2)))


wanted = run().numpy()
for layer_dtype in ("float16", "bfloat16"):
    tf.keras.mixed_precision.set_global_policy(f"mixed_{layer_dtype}")
    got = run()
    assert got.dtype == tf.float32, got.dtype
    np.testing.assert_allclose(tf.cast(got, tf.float32), wanted, rtol=0.05, atol=0.05)
