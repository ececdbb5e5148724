import tensorflow as tf
from tensorflow.keras import layers


class Block(tf.keras.Model):
    def __init__(self, width):
        super().__init__()
        self.first = layers.Dense(width, activation="relu")
        self.second = layers.Dense(width)

    def call(self, x):
        return x + self.second(self.first(x))


class Net(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.stem = layers.Dense(8)
        self.stages = [Block(8) for _ in range(2)]
        self.logits = layers.Dense(3, dtype="float32")

    def call(self, x):
        x = self.stem(x)
        for stage in self.stages:
            x = stage(x)
        return self.logits(x)
