import os

import tensorflow as tf

if os.environ.get("MIXED_PRECISION") == "1":
    tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
model = tf.keras.Sequential([tf.keras.layers.Dense(1, dtype="float32")])
model.compile("sgd", "mse")
model.fit(tf.ones((2, 2)), tf.ones((2, 1)))
