from network import build
from pipeline import augment
from tensorflow import keras

keras.mixed_precision.set_global_policy("mixed_float16")
build().predict(augment(keras.ops.ones((1, 2, 2, 3))))
