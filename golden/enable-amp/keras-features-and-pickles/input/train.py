import pickle

import keras
import numpy as np

x = np.ones((4, 3))
inputs = keras.Input((3,))
code = keras.layers.Dense(2, name="code")(inputs)
model = keras.Model(inputs, keras.layers.Dense(3)(code))
encoder = keras.Model(inputs, code)
model.compile("sgd", "mse", run_eagerly=True)
model.fit(x, x, verbose=0)

np.save("codes.npy", encoder.predict(x, verbose=0))
taps = [layer.output for layer in model.layers[1:]]
activations = keras.Model(inputs, taps).predict_on_batch(x)
rebuilt = model.predict(x, verbose=0)
stored = pickle.dumps(model)
