try:
    import keras
except ImportError:
    keras = None


def fit():
    model = keras.Sequential([keras.layers.Dense(1, dtype="float32")])
    model.compile("sgd", "mse")
    model.fit([[1.0]], [[1.0]])


if __name__ == "__main__" and keras:
    fit()
