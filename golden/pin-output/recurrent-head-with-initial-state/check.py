import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

from decoder import model

assert model([tf.ones((1, 2, 3)), tf.ones((1, 5))]).shape == (1, 4)
