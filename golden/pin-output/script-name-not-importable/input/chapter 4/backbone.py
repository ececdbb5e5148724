from tensorflow import keras
from tensorflow.keras import layers


def features():
    return keras.Sequential([layers.Conv2D(8, 3), layers.Flatten(), layers.Dense(16)])
