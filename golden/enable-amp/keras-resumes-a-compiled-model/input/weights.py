import os

from net import X, Y, build
from tensorflow import keras

model = build()
model.compile(keras.optimizers.Adam(1e-4), "mae", run_eagerly=True)
model.optimizer.build(model.trainable_variables)
if os.path.exists("run.weights.h5"):
    model.load_weights("run.weights.h5")
resumed = int(model.optimizer.iterations.numpy())
saver = keras.callbacks.ModelCheckpoint("run.weights.h5", save_weights_only=True)
model.fit(X, Y, batch_size=4, callbacks=[saver], verbose=0)
