import sys

import tensorflow as tf

if "--half" in sys.argv:
    tf.keras.mixed_precision.set_global_policy("mixed_float16")


class Fitted(tf.keras.Model):
    def train_step(self, batch):
        with tf.GradientTape() as tape:
            loss = self.compiled_loss(batch[1], self(batch[0]))
        grads = tape.gradient(loss, self.trainable_variables)
        self.optimizer.apply_gradients(zip(grads, self.trainable_variables))
        return {"loss": loss}
