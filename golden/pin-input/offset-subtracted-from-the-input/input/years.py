import numpy as np
import tensorflow as tf
from tensorflow.keras import Model, layers

low, high = tf.constant([2000.0]), tf.constant([2020.0])
first = tf.constant(np.arange(2000, 2020).min(), tf.float32)
MEAN = np.array([0.45, 0.44, 0.40]) * 255


def rescalers():
    return [
        layers.Lambda(lambda year: 2.0 * (year - low) / (high - low)),
        layers.Lambda(lambda year: tf.subtract(year, 2000) / 10),
        layers.Lambda(lambda year: 2.0 * (year - first) / 20),
        layers.Rescaling(0.125, offset=-250.0),
        layers.Normalization(mean=2000.0, variance=100.0),
        layers.Lambda(lambda pixel: (pixel - MEAN) / 127.5),
    ]


class Restorer(Model):
    def __init__(self):
        super().__init__()
        self.scaler = layers.Normalization(mean=2010.0, variance=1e5)
        self.scaler.build((None, 1))
        self.mix = layers.Dense(1)

    def call(self, years):
        return self.mix(self.scaler(years)) + self.scaler.mean
