import losses
import settings
import tensorflow as tf

settings.backend = tf.keras.backend


def build(**options):
    return tf.keras.Sequential([tf.keras.layers.Dense(3, **options)])


def prepare(model, **options):
    model.compile("sgd", "mse", **options)


prepare(build(use_bias=False), metrics=[losses.overlap])
