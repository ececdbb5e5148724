import keras


def relative(truth, guess):
    truth = keras.ops.cast(truth, "float32")
    guess = keras.ops.cast(guess, "float32")
    return keras.ops.mean(keras.ops.abs(truth - guess) / (truth + 1.0))


pixels = keras.Input((3,))
model = keras.Model(pixels, {"depth": keras.layers.Dense(2, dtype="float32")(pixels)})
model.compile(optimizer="adam", loss={"depth": relative})
