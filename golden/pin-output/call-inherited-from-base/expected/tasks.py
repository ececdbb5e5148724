from tensorflow.keras.layers import Dense

from base import Network


class Regressor(Network):
    def __init__(self):
        super().__init__()
        self.head = Dense(1, dtype="float32")


class Classifier(Network):
    def __init__(self, classes):
        super().__init__()
        self.head = Dense(classes, activation="softmax", dtype="float32")
