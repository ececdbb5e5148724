import tensorflow as tf

tf.keras.mixed_precision.set_global_policy("mixed_float16")


class CountedError(tf.keras.losses.Loss):
    def call(self, y_true, y_pred):
        y_pred = tf.cast(y_pred, tf.float32)
        count, wanted = y_true
        return tf.abs(tf.cast(wanted, tf.float32) - y_pred) / tf.cast(count, tf.float32)


def evaluate(layer, x, wanted):
    guess = layer(x)
    targets = [tf.cast(len(x), guess.dtype), tf.cast(wanted, guess.dtype)]
    return CountedError()(targets, guess)
