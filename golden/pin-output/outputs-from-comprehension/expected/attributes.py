from tensorflow import keras
from tensorflow.keras import layers

SIZES = {"colour": 12, "fabric": 5}

photo = keras.Input((64,))
shared = layers.Dense(32, activation="gelu")(photo)
model = keras.Model(
    photo,
    {name: layers.Dense(size, activation="softmax", name=name, dtype="float32")(shared) for name, size in SIZES.items()},
)
