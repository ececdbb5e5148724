import tensorflow as tf
from tensorflow.keras import Model, layers


class TiedWeights(Model):
    def __init__(self):
        super().__init__()
        self.words = layers.Embedding(9, 4)
        self.mix = layers.Dense(4)

    def call(self, tokens):
        hidden = self.mix(self.words(tokens))
        return tf.cast(tf.matmul(hidden, tf.cast(self.words.embeddings, hidden.dtype), transpose_b=True), tf.float32)


class Twice(Model):
    def __init__(self):
        super().__init__()
        self.mix = layers.Dense(4)

    def encode(self, x):
        return tf.nn.relu(self.mix(x))

    def call(self, x):
        return {"classes": tf.nn.softmax(tf.cast(self.mix(self.encode(x)), tf.float32))}


class Looped(Model):
    def __init__(self):
        super().__init__()
        self.mix = layers.Dense(4)

    def call(self, x):
        for _ in range(3):
            x = self.mix(x)
        return tf.cast(x, tf.float32)
