import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
def main():
    m = keras.Sequential([layers.Dense(3, dtype="float32")])
    if not tf.config.list_physical_devices("GPU"):
        return m
    mixed_precision.set_global_policy("mixed_float16")
    return m
