import tensorflow as tf


class Blender(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.maker = tf.keras.layers.Dense(2)

    def train_step(self, real):
        fake = self.maker(real)
        share = tf.random.uniform((1, 1))
        return {"mix": real + share * (tf.cast(fake, tf.float32) - real)}
