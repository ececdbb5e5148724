import keras


def dense(n):
    return keras.layers.Dense(n)


class MLP(keras.Model):
    def __init__(self, sizes):
        super().__init__()
        self.stack = [keras.layers.Dense(n) for n in sizes]

    def call(self, x):
        for layer in self.stack:
            x = layer(x)
        return x


class Two(keras.Model):
    def __init__(self):
        super().__init__()
        self.a, self.b = dense(8), dense(1)

    def call(self, x):
        return self.b(self.a(x))


stacked = MLP([8, 8, 1])
stacked.compile("sgd", "mse")
helped = Two()
helped.compile("sgd", "mse")
