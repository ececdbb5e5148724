from tensorflow import keras
from tensorflow.keras import layers

import parts


class EncoderLayer(layers.Layer):
    def __init__(self, width):
        super().__init__()
        self.ffn = parts.feed_forward(width)

    def call(self, x):
        return x + self.ffn(x)


model = keras.Sequential([EncoderLayer(4), layers.Dense(1, dtype="float32")])
