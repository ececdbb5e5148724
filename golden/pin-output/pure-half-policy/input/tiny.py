import keras

keras.config.set_dtype_policy("float16")
model = keras.Sequential([keras.layers.Dense(8), keras.layers.Dense(1)])
