import keras


def train(x, y):
    net = keras.Sequential([keras.layers.Dense(4, dtype="float16"), keras.layers.Dense(1)])
    net.compile("adam", "mse")
    net.fit(x, y)
