import tensorflow as tf


class Refiner(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.correction = tf.keras.layers.Dense(3)

    def call(self, estimate):
        return estimate + self.correction(estimate)
