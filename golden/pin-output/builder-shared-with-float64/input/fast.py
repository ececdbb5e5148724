from tensorflow import keras

from net import build

keras.mixed_precision.set_global_policy("mixed_float16")
model = build()
