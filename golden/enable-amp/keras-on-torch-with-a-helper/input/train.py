import keras
import numpy as np
import torch


class Helped(keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = keras.layers.Dense(8), keras.layers.Dense(1, dtype="float32")

    def call(self, x):
        return self.out(self.hidden(x))

    def slopes(self, loss):
        return torch.autograd.grad(loss, [v.value for v in self.trainable_variables])

    def train_step(self, x):
        loss = 0.01 * (self(x) - 1).square().mean()
        slopes = self.slopes(loss)
        with torch.no_grad():
            self.optimizer.apply(slopes, self.trainable_variables)
        return {"loss": loss}


class Clipped(Helped):
    def train_step(self, x):
        self.zero_grad()
        loss = 0.01 * (self(x) - 1).square().mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters(), 0.01)
        with torch.no_grad():
            self.optimizer.apply([v.value.grad for v in self.trainable_variables], self.trainable_variables)
        return {"loss": loss}


models = [Helped(), Clipped()]
for model in models:
    model(np.ones((1, 2)))
    model.compile(keras.optimizers.SGD(5.0))
    model.fit(np.ones((4, 2), "float32"), batch_size=2, verbose=0)
