import tensorflow as tf


class Matcher(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.score = tf.keras.layers.Dense(1, kernel_initializer="ones")

    def test_step(self, data):
        x, weights = data
        scores = self.score(x)
        chance = tf.sigmoid(tf.cast(scores, tf.float32))
        surprise = -tf.math.log(1 - chance)
        return {"loss": tf.reduce_mean(weights * surprise)}
