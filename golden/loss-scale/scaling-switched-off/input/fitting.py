import keras
import numpy as np

keras.config.set_dtype_policy("mixed_float16")


class Fitted(keras.Sequential):
    def train_step(self, batch):
        self.zero_grad()
        loss = self.compute_loss(y=batch[1], y_pred=self(batch[0]))
        loss.backward()
        gradients = [w.value.grad for w in self.trainable_weights]
        self.optimizer.apply(gradients, self.trainable_weights)
        return {"own": loss}


keras.utils.set_random_seed(0)
x = np.random.randn(16, 2).astype("float32")
model = Fitted([keras.Input((2,)), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(0.2), "mse", auto_scale_loss=False)
history = model.fit(x, 0.3 * x[:, :1], epochs=20, verbose=0).history
