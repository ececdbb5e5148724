import tensorflow as tf
from tensorflow.keras import Model, Sequential, layers

student = Sequential([layers.Conv2D(4, 3, name="features"), layers.Conv2D(2, 1, dtype="float32")])
student.compile("adam", "mse")


def loss(images):
    tap = Model(student.inputs, student.get_layer("features").output)
    scores = tf.image.resize(student(images), (8, 8))
    features = tf.image.resize(tap(images), (8, 8))
    return tf.reduce_mean(scores) + tf.reduce_mean(features)
