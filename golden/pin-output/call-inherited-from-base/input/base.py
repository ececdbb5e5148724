import tensorflow as tf


class Network(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.body = tf.keras.layers.Dense(8, activation="relu")

    def call(self, batch):
        return self.project(self.body(batch))

    def project(self, features):
        return self.head(features)
