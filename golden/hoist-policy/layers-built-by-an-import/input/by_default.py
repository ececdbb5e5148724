from defaults import Block
from tensorflow import keras


def main():
    keras.mixed_precision.set_global_policy("mixed_float16")
    return keras.Sequential([keras.layers.Dense(4), Block()])
