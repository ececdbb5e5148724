import os

import keras
from net import X, Y, build

if os.path.exists("run.keras"):
    model = keras.models.load_model("run.keras")
else:
    model = build()
    model.compile(keras.optimizers.Adam(1e-4), "mae", run_eagerly=True)
resumed = int(model.optimizer.iterations.numpy())
model.fit(X, Y, batch_size=4, verbose=0)
model.save("run.keras")
