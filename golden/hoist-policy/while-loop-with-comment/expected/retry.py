from tensorflow import keras


def search(limit):
    built = []
    # Half precision doubles the batch that fits.
    keras.mixed_precision.set_global_policy("mixed_float16")
    while len(built) < limit:
        built.append(keras.layers.Dense(2 ** len(built)))
    return built
