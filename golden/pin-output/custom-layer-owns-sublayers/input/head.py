from tensorflow import keras
from tensorflow.keras import layers


class Head(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.inner = layers.Dense(8)

    def call(self, x):
        return x + self.inner(x)


model = keras.Sequential([layers.Dense(8), Head()])
