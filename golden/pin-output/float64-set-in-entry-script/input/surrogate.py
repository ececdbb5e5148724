from tensorflow import keras
from tensorflow.keras import layers


def surrogate():
    return keras.Sequential([layers.Dense(20, activation="tanh"), layers.Dense(1)])
