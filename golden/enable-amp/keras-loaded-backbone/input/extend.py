import keras
import numpy as np

model = keras.models.load_model("base.keras")
model.add(keras.layers.Dense(3, name="neck"))
model.add(keras.layers.Dense(1, name="head"))
model.compile("sgd", "mse", run_eagerly=True)
model.fit(np.ones((4, 2, 1)), np.ones(4), verbose=0)
