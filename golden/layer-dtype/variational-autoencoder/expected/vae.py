import keras
import tensorflow as tf
from keras import layers, ops


class Sampling(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.seeds = keras.random.SeedGenerator(7)

    def call(self, inputs):
        centre, log_spread = inputs
        noise = keras.random.normal(shape=ops.shape(centre), seed=self.seeds,
                                    dtype=log_spread.dtype)
        return centre + ops.exp(0.5 * log_spread) * noise


class Autoencoder(keras.Model):
    def __init__(self, encoder, decoder):
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def call(self, data):
        centre, log_spread, code = self.encoder(data)
        return centre, log_spread, self.decoder(code)

    def train_step(self, data):
        with tf.GradientTape() as tape:
            centre, log_spread, copy = self(data)
            error = ops.mean(ops.sum(ops.square(data - copy), axis=1))
            divergence = -0.5 * (1 + log_spread - ops.square(centre) - ops.exp(log_spread))
            total = error + ops.mean(ops.sum(divergence, axis=1))
            scaled_loss = self.optimizer.scale_loss(total)
        grads = tape.gradient(scaled_loss, self.trainable_weights)
        self.optimizer.apply_gradients(zip(grads, self.trainable_weights))
        return {"error": error}


def train(data, policy="mixed_float16"):
    keras.mixed_precision.set_global_policy(policy)
    keras.utils.set_random_seed(0)
    given = keras.Input((6,))
    hidden = layers.Dense(8, activation="relu", name="hidden")(given)
    centre, log_spread = (
        layers.Dense(2, dtype="float32")(hidden),
        layers.Dense(2, dtype="float32")(hidden),
    )
    encoder = keras.Model(given, [centre, log_spread, Sampling()([centre, log_spread])])
    decoder = keras.Sequential([keras.Input((2,)),
                                layers.Dense(6, activation="sigmoid", dtype="float32")])
    model = Autoencoder(encoder, decoder)
    model.compile(optimizer=keras.optimizers.SGD(0.2))
    model.fit(data, epochs=20, batch_size=8, verbose=0)
    return model
