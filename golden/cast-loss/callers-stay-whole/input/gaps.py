import tensorflow as tf


class Gap(tf.keras.losses.Loss):
    def call(self, y_true, y_pred):
        return tf.abs(y_true - y_pred)


def weighted(y_true, y_pred, weights):
    return tf.square(y_true - y_pred) * weights


def scores(layer, x):
    guess = layer(x)
    wanted = tf.zeros_like(guess)
    masked = Gap(reduction="none")(wanted, guess) * tf.cast(guess > 0, guess.dtype)
    return masked, weighted(wanted, guess, tf.ones_like(guess)) + 0.5 * tf.abs(guess)
