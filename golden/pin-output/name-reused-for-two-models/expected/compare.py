from keras import layers, models

model = models.Sequential()
model.add(layers.Dense(16, activation="relu"))
model.add(layers.Dense(1, dtype="float32"))
model.compile("rmsprop", "mse")

model = models.Sequential()
model.add(layers.GRU(16))
model.add(
    layers.Dense(
        1,
        kernel_initializer="zeros",  # start from the mean
        dtype="float32",
    )
)
model.compile("rmsprop", "mse")
