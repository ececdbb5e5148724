from tensorflow import keras

keras.mixed_precision.set_global_policy("mixed_float16")

from network import model

model.compile("sgd", "mse")
