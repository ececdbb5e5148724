import keras

keras.config.set_dtype_policy("mixed_bfloat16")
model = keras.Sequential([keras.layers.Dense(2)])
