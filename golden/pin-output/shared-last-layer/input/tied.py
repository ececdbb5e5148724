import tensorflow as tf
from tensorflow.keras import Model, layers


class TiedWeights(Model):
    def __init__(self):
        super().__init__()
        self.words = layers.Embedding(9, 4)
        self.mix = layers.Dense(4)

    def call(self, tokens):
        hidden = self.mix(self.words(tokens))
        return tf.matmul(hidden, self.words.embeddings, transpose_b=True)


class Twice(Model):
    def __init__(self):
        super().__init__()
        self.mix = layers.Dense(4)

    def encode(self, x):
        return tf.nn.relu(self.mix(x))

    def call(self, x):
        return {"classes": tf.nn.softmax(self.mix(self.encode(x)))}


class Looped(Model):
    def __init__(self):
        super().__init__()
        self.mix = layers.Dense(4)

    def call(self, x):
        for _ in range(3):
            x = self.mix(x)
        return x
