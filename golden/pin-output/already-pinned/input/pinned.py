import tensorflow as tf
from tensorflow.keras import layers

FULL = tf.keras.mixed_precision.Policy("float32")

first = tf.keras.Sequential([layers.Dense(8), layers.Dense(1, dtype=tf.float32)])
second = tf.keras.Sequential([layers.Dense(8), layers.Dense(1, dtype=FULL)])
third = tf.keras.Sequential([layers.Dense(8), layers.Activation("linear", dtype="float32")])


def fourth(head_dtype="float32"):
    return tf.keras.Sequential([layers.Dense(8), layers.Dense(1, dtype=head_dtype)])
