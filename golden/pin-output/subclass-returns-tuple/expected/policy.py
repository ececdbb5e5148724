import tensorflow as tf
from tensorflow.keras import layers


class ActorCritic(tf.keras.Model):
    def __init__(self, actions):
        super().__init__()
        self.mean = layers.Dense(actions, activation="tanh", dtype="float32")
        self.value = layers.Dense(1, dtype="float32")
        self.common = layers.Dense(16, activation="relu")

    def call(self, state):
        state = self.common(state)
        return self.mean(state) * 2.0, tf.squeeze(self.value(state), -1)
