from tensorflow import keras
from tensorflow.keras import layers

encoder = keras.Sequential([layers.Dense(8, activation="relu"), layers.Dense(2)])
decoder = keras.Sequential([layers.Dense(8, activation="relu"), layers.Dense(6, activation="sigmoid")])
autoencoder = keras.Sequential([encoder, decoder])
autoencoder.compile("adam", "mse")
