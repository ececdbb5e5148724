from net import X, Y, build
from tensorflow import keras

seen = []


class Cycle(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        optimizer = self.model.optimizer
        seen.extend([type(optimizer).__name__, optimizer.get_config()["momentum"]])
        setattr(optimizer, "momentum", 0.5)


model = build()
model.compile(keras.optimizers.SGD(1e-4, momentum=0.1), "mae", run_eagerly=True)
model.optimizer.momentum = 0.9
model.optimizer.learning_rate = 1e-3
model.fit(X, Y, callbacks=[Cycle()], verbose=0)
