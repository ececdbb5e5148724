from tensorflow import keras
from tensorflow.keras import layers

model = keras.Sequential()
model.add(layers.Dense(8))
model.add(layers.Dense(1))  # ampfix: ignore[pin-output]
