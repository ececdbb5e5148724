"""A variational autoencoder with its own training step."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

WIDTH, LATENT = 32, 4
keras.utils.set_random_seed(0)


class Sampling(layers.Layer):
    def call(self, inputs):
        mean, log_var = inputs
        epsilon = tf.random.normal(shape=tf.shape(mean))
        return mean + tf.exp(0.5 * log_var) * epsilon


class VAE(keras.Model):
    def __init__(self, encoder, decoder, **kwargs):
        super().__init__(**kwargs)
        self.encoder = encoder
        self.decoder = decoder
        self.loss_tracker = keras.metrics.Mean(name="loss")

    @property
    def metrics(self):
        return [self.loss_tracker]

    def train_step(self, data):
        with tf.GradientTape() as tape:
            mean, log_var, z = self.encoder(data)
            reconstruction = self.decoder(z)
            error = tf.reduce_mean(tf.reduce_sum(tf.square(data - reconstruction), axis=1))
            kl = -0.5 * (1 + log_var - tf.square(mean) - tf.exp(log_var))
            loss = error + tf.reduce_mean(tf.reduce_sum(kl, axis=1))
        gradients = tape.gradient(loss, self.trainable_weights)
        self.optimizer.apply_gradients(zip(gradients, self.trainable_weights, strict=True))
        self.loss_tracker.update_state(loss)
        return {"loss": self.loss_tracker.result()}


inputs = keras.Input((WIDTH,))
hidden = layers.Dense(32, activation="relu")(inputs)
z_mean = layers.Dense(LATENT)(hidden)
z_log_var = layers.Dense(LATENT)(hidden)
encoder = keras.Model(inputs, [z_mean, z_log_var, Sampling()([z_mean, z_log_var])])

latent = keras.Input((LATENT,))
hidden = layers.Dense(32, activation="relu")(latent)
decoder = keras.Model(latent, layers.Dense(WIDTH, activation="sigmoid")(hidden))

rng = np.random.default_rng(0)
patterns = rng.random((3, WIDTH)) > 0.7
samples = patterns[rng.integers(3, size=2048)].astype("float32")

vae = VAE(encoder, decoder)
# Adam would hide a step that is wrongly scaled.
vae.compile(optimizer=keras.optimizers.SGD(0.02, momentum=0.9))
losses = vae.fit(samples, batch_size=64, epochs=6, verbose=0).history["loss"]
