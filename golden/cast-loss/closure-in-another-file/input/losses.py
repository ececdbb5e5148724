import tensorflow as tf


def pinball(quantile):
    def loss(actual, forecast):
        """Penalise one side more than the other."""
        error = actual - forecast
        return tf.reduce_mean(tf.maximum(quantile * error, (quantile - 1) * error))

    return loss
