import numpy as np
from tensorflow import keras

ids = np.full((4, 2, 1), 257)
teacher = keras.models.load_model("base.keras")
base = keras.models.load_model("base.keras")
model = keras.Sequential([base, keras.layers.Dense(4)])
model.compile("sgd", "mse", run_eagerly=True)
model.fit(ids, teacher(ids), verbose=0)
