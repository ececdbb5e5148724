import tensorflow as tf
from tensorflow.keras import Sequential, layers

features = Sequential([layers.Conv2D(4, 3), layers.GlobalMaxPool2D()])
classifier = Sequential([layers.Dense(8, activation="relu"), layers.Dense(3)])


def logits(images):
    return classifier(features(images))
