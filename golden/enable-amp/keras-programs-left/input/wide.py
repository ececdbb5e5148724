import keras

keras.backend.set_floatx("float64")
model = keras.Sequential([keras.layers.Dense(2)])
