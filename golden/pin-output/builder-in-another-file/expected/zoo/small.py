from tensorflow.keras import Input, Model
from tensorflow.keras.layers import Conv2D, Dense, GlobalAveragePooling2D


def make_net(classes):
    image = Input((8, 8, 1))
    h = Conv2D(4, 3, activation="relu")(image)
    h = GlobalAveragePooling2D()(h)
    h = Dense(8, activation="relu")(h)
    h = Dense(classes, activation="softmax", dtype="float32")(h)
    return Model(image, h)
