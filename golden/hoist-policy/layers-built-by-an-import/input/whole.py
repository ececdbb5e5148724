from network import model
from tensorflow import keras

keras.mixed_precision.set_global_policy("mixed_float16")
model.compile("sgd", "mse")
