from net import X, Y, build
from tensorflow import keras

# Set this to False to compute in float32.
USE_AMP = True
if USE_AMP:
    keras.mixed_precision.set_global_policy("mixed_float16")

seen = []


class Cycle(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        optimizer = self.model.optimizer
        seen.extend([type(getattr(optimizer, "inner_optimizer", optimizer)).__name__, getattr(optimizer, "inner_optimizer", optimizer).get_config()["momentum"]])
        setattr(getattr(optimizer, "inner_optimizer", optimizer), "momentum", 0.5)


model = build()
model.compile(keras.optimizers.SGD(1e-4, momentum=0.1), "mae", run_eagerly=True)
getattr(model.optimizer, "inner_optimizer", model.optimizer).momentum = 0.9
model.optimizer.learning_rate = 1e-3
model.fit(X, Y, callbacks=[Cycle()], verbose=0)
