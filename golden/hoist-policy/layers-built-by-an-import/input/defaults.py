from tensorflow.keras import layers


class Block(layers.Layer):
    def __init__(self, activation=layers.ReLU()):
        super().__init__()
        self.activation = activation

    def call(self, x):
        return self.activation(x)
