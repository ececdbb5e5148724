import keras

keras.mixed_precision.set_global_policy("mixed_float16")
model = keras.Sequential([keras.layers.Dense(4, dtype="float32")])
model.compile("sgd", "mse")
