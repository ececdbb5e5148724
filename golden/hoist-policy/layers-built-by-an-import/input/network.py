from tensorflow import keras

model = keras.Sequential([keras.layers.Dense(4), keras.layers.Dense(1)])
