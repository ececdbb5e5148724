import keras
import tensorflow as tf


class Summed(keras.Sequential):
    def train_step(self, x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(self(x) ** 2)
        signs = [tf.sign(g) for g in tape.gradient(loss, self.trainable_weights)]
        self.optimizer.apply(signs, self.trainable_weights)
        return {}


model = Summed([keras.layers.Dense(1)])
model.compile("sgd")
model.fit(tf.ones((4, 2)))
