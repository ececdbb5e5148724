import tensorflow as tf

import scaled

tf.keras.mixed_precision.set_global_policy("mixed_float16")
assert scaled.build()(tf.ones((1, 2))).dtype == tf.float32
