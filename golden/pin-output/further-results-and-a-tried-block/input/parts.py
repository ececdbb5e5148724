import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers


class Attend(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.attention = layers.MultiHeadAttention(1, 4)

    def call(self, x):
        return self.attention(x, x, return_attention_scores=True)


class Neck(keras.Model):
    def __init__(self):
        super().__init__()
        self.mix = layers.Dense(4)

    def call(self, x):
        return self.mix(x)


tokens = keras.Input((3, 4))
attended, weights = Attend()(Neck()(tokens))
model = keras.Model(tokens, [layers.Dense(2, dtype="float32")(attended), weights])
model.compile("adam", ["mse", None])

if __name__ == "__main__":
    print(Neck()(tf.ones((1, 3, 4))).shape)
