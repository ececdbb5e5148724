from tensorflow import keras
from tensorflow.keras import layers


def regressor(width):
    return keras.Sequential(
        [
            keras.Input((6,)),
            layers.Dense(width, activation="relu"),
            layers.Dense(1),
        ]
    )
