import keras


class Shift(keras.Layer):
    def __init__(self):
        super().__init__()
        self.join = keras.layers.Add()

    def call(self, x):
        ones = keras.ops.ones((1, 2))
        return self.join([keras.ops.multiply(x, ones), ones])
