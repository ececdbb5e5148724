import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")

from refine import Refiner

assert Refiner()(tf.ones((2, 3))).shape == (2, 3)
