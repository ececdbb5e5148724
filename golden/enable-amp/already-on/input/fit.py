import keras

keras.config.set_dtype_policy("mixed_bfloat16")
model = keras.Sequential([keras.layers.Dense(2)])
model.fit([[1.0]], [[1.0, 2.0]])
