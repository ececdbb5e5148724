from tensorflow import keras

from net import build

model = keras.Sequential([build(), keras.layers.Dense(2)])
model.compile("sgd", "mse")
