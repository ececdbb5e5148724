import keras
from keras import ops


class Blur(keras.Layer):
    def __init__(self):
        super().__init__()
        self.ramp = ops.convert_to_tensor([0.5, 2.0])

    def call(self, x):
        near = keras.random.normal(ops.shape(x), mean=x, stddev=0.001, seed=1)
        return near * self.ramp
