import keras

keras.mixed_precision.set_global_policy("mixed_float16")
model = keras.Sequential([keras.layers.Dense(2)])
model.fit([[1.0]], [[1.0, 2.0]])
