import keras

encoder = keras.Sequential([keras.layers.Dense(4)])
