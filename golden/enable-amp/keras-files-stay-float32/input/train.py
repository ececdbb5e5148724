from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow import keras


class Snapshot(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        self.model.save("epoch.keras")


inputs = keras.Input((4,))
hidden = keras.layers.Dense(8, activation="relu")(inputs)
model = keras.Model(inputs, keras.layers.Dense(1)(hidden))
model.compile("adam", "mse", run_eagerly=True)
callbacks = [keras.callbacks.ModelCheckpoint("best.keras"), Snapshot()]
model.fit(np.ones((8, 4)), np.ones((8, 1)), callbacks=callbacks, verbose=0)
keras.models.save_model(model, "last.keras")
converter = tf.lite.TFLiteConverter.from_keras_model(model)
Path("net.tflite").write_bytes(converter.convert())
