import keras
from parts import encoder


def main():
    model = keras.Sequential([encoder, keras.layers.Dense(1)])
    keras.mixed_precision.set_global_policy("mixed_float16")
    model.compile("sgd", "mse")


main()
