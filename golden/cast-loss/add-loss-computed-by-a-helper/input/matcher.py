import tensorflow as tf


def mismatch(scores, weight):
    return -weight * tf.reduce_mean(tf.math.log(1 - tf.sigmoid(scores)))


class Matcher(tf.keras.layers.Layer):
    def call(self, scores):
        cost = mismatch(scores, 1.0)
        self.add_loss(cost)
        self.add_loss(mismatch(scores, 2.0))
        return scores


class Gate(tf.keras.layers.Layer):
    def call(self, scores):
        chance = tf.sigmoid(scores)
        self.add_loss(-tf.reduce_mean(tf.math.log(1 - chance)))
        return chance


class Damped(tf.keras.layers.Layer):
    def call(self, x):
        energy = tf.reduce_sum(tf.exp(x))
        self.add_loss(energy)
        return x / energy
