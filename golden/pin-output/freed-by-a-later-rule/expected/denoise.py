import keras
import tensorflow as tf
from keras import layers


class Denoiser(keras.Model):
    def __init__(self):
        super().__init__()
        self.normalise = layers.Normalization()
        self.network = keras.Sequential([layers.Dense(8), layers.Dense(4, dtype="float32")])

    def train_step(self, clean):
        clean = self.normalise(clean)
        noisy = tf.cast(clean, tf.float32) + tf.random.normal(tf.shape(clean))
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(noisy - self.network(noisy)))
        weights = self.network.trainable_weights
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        return {"loss": loss}
