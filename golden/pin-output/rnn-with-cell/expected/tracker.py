from tensorflow import keras
from tensorflow.keras import layers

cell = layers.SimpleRNNCell(2, dtype="float32")
tracker = keras.Sequential([layers.Dense(4), layers.RNN(cell, dtype="float32")])
