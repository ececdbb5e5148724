from tensorflow import keras
from tensorflow.keras import layers

model = keras.Sequential([
    layers.Dense(8, activation=layers.LeakyReLU()),
    layers.Dense(1, activation=layers.LeakyReLU(0.1, dtype="float32"), dtype="float32"),
])
