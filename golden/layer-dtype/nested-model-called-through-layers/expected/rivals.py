import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers

keras.mixed_precision.set_global_policy("mixed_float16")

forger = keras.Sequential([keras.Input((2,)), layers.Dense(8, activation="relu"), layers.Dense(4)])
judge = keras.Sequential([keras.Input((4,)), layers.Dense(8, activation="relu"), layers.Dense(1, dtype="float32")])
pair = keras.Sequential([forger, judge])


def verdicts(stack):
    maker, checker = stack.layers
    genuine = tf.random.uniform((4, 4))
    both = tf.concat([tf.cast(maker(tf.random.normal((4, 2))), tf.float32), genuine], 0)
    return checker(both)


def run():
    return verdicts(pair)
