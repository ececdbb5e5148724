class Dense:
    def __init__(self, units):
        self.units = units


class Sequential:
    def __init__(self, layers):
        self.layers = layers


model = Sequential([Dense(8), Dense(1)])
