from tensorflow import keras

model = keras.Sequential([keras.layers.Dense(1, dtype="float32")])
model.compile("adam", keras.losses.Huber(), metrics=["mae", keras.metrics.mean_squared_error])
