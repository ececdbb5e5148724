from tensorflow import keras
from tensorflow.keras import layers


class Gan:
    def __init__(self):
        self.critic = self.make_critic()
        self.critic.compile("adam", "binary_crossentropy")
        self.critic.trainable = False
        noise = keras.Input((4,))
        self.stacked = keras.Model(noise, self.critic(self.make_generator()(noise)))
        self.stacked.compile("adam", "binary_crossentropy")

    def make_generator(self):
        return keras.Sequential([layers.Dense(8, activation="relu"), layers.Dense(6, activation="tanh")])

    def make_critic(self):
        body = keras.Sequential([
            layers.Dense(8),
            layers.LeakyReLU(),
            layers.Dense(1, activation="sigmoid", dtype="float32"),
        ])
        sample = keras.Input((6,))
        return keras.Model(sample, body(sample))
