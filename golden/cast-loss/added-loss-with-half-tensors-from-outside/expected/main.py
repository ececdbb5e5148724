from tensorflow import keras
from tensorflow.keras import backend as K

image = keras.Input((4,))
mean, spread = keras.layers.Dense(2)(image), keras.layers.Dense(2)(image)


class Variational(keras.layers.Layer):
    def cost(self, gap):
        return K.mean(K.square(K.cast(gap, "float32"))) + K.mean(K.square(K.cast(mean, "float32")) + K.exp(K.cast(spread, "float32")))

    def call(self, gap):
        loss = self.cost(gap)
        self.add_loss(loss)
        return gap
