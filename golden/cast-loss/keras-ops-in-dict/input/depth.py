import keras


def relative(truth, guess):
    return keras.ops.mean(keras.ops.abs(truth - guess) / (truth + 1.0))


pixels = keras.Input((3,))
model = keras.Model(pixels, {"depth": keras.layers.Dense(2, dtype="float32")(pixels)})
model.compile(optimizer="adam", loss={"depth": relative})
