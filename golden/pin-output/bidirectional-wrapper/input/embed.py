from tensorflow import keras
from tensorflow.keras import layers

encoder = keras.Sequential([
    layers.Dense(4),
    layers.Bidirectional(layers.GRU(3)),
])
