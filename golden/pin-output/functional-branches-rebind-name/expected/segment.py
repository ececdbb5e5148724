from tensorflow import keras
from tensorflow.keras import layers


def segmenter(classes):
    image = keras.Input((None, None, 3))
    x = layers.Conv2D(16, 3, padding="same", activation="relu")(image)
    if classes > 1:
        x = layers.Conv2D(classes, 1, activation="softmax", dtype="float32")(x)
    else:
        x = layers.Conv2D(1, 1, activation="sigmoid", dtype="float32")(x)
    return keras.Model(image, x)
