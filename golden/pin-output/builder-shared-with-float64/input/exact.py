from tensorflow import keras

from net import build

keras.backend.set_floatx("float64")
model = build()
