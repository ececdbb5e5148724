import tensorflow as tf
from tensorflow.keras import layers


def gelu(x):
    return 0.5 * x * (1.0 + tf.math.erf(x / tf.cast(tf.sqrt(2.0), x.dtype)))


def softened(x):
    return x / tf.sqrt(2.0)


def build():
    return tf.keras.Sequential([
        layers.Dense(4, activation=softened, dtype="float32"),
        layers.Dense(4, activation=gelu),
        layers.Lambda(lambda t: t * tf.cast(t > 0, t.dtype)),
    ])
