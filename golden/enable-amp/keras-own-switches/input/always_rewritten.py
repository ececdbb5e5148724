import os

import tensorflow as tf

os.environ["TF_ENABLE_AUTO_MIXED_PRECISION"] = "1"
model = tf.keras.Sequential([tf.keras.layers.Dense(1, dtype="float32")])
model.compile("sgd", "mse")
model.fit(tf.ones((2, 2)), tf.ones((2, 1)))
