import tensorflow as tf


def pinball(quantile):
    def loss(actual, forecast):
        """Penalise one side more than the other."""
        actual = tf.cast(actual, tf.float32)
        forecast = tf.cast(forecast, tf.float32)
        error = actual - forecast
        return tf.reduce_mean(tf.maximum(quantile * error, (quantile - 1) * error))

    return loss
