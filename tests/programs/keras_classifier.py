"""Classify noisy patterns with a small convolutional network."""

import keras
import numpy as np
from keras import layers

CLASSES = 4


def load_data(count=512):
    rng = np.random.default_rng(0)
    patterns = rng.normal(size=(CLASSES, 8, 8, 1))
    labels = rng.integers(CLASSES, size=count)
    return patterns[labels] + 2.0 * rng.normal(size=(count, 8, 8, 1)), labels


def build_model():
    return keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            layers.Conv2D(8, 3, activation="relu"),
            layers.Flatten(),
            layers.Dense(32, activation="relu"),
            layers.Dense(CLASSES, activation="softmax"),
        ]
    )


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    images, labels = load_data()
    model = build_model()
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    history = model.fit(images, labels, batch_size=32, epochs=5, verbose=0)
    losses = history.history["loss"]
