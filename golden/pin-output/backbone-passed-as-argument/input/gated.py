from tensorflow import keras
from tensorflow.keras import layers


class Classifier(keras.Model):
    def __init__(self, backbone, gate):
        super().__init__()
        self.backbone, self.gate = backbone, gate
        self.out = layers.Dense(2, dtype="float32")

    def call(self, x):
        return self.out(self.backbone(x) * self.gate(x))


model = Classifier(keras.Sequential([layers.Dense(8), layers.Dense(8)]), layers.Dense(8, activation="sigmoid"))
