from tensorflow import keras
from tensorflow.keras import layers


def feed_forward(width):
    return keras.Sequential([layers.Dense(2 * width, activation="relu"), layers.Dense(width)])
