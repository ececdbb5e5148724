import tensorflow as tf


class Gap(tf.keras.losses.Loss):
    def call(self, y_true, y_pred):
        y_true = tf.cast(y_true, tf.float32)
        y_pred = tf.cast(y_pred, tf.float32)
        return tf.abs(y_true - y_pred)


def weighted(y_true, y_pred, weights):
    y_true = tf.cast(y_true, tf.float32)
    y_pred = tf.cast(y_pred, tf.float32)
    return tf.square(y_true - y_pred) * weights


def scores(layer, x):
    guess = layer(x)
    wanted = tf.zeros_like(guess)
    masked = Gap(reduction="none")(wanted, guess) * tf.cast(guess > 0, tf.float32)
    return masked, weighted(wanted, guess, tf.cast(tf.ones_like(guess), tf.float32)) + tf.cast(0.5 * tf.abs(guess), tf.float32)
