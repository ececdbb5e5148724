import table
from tensorflow import keras

keras.mixed_precision.set_global_policy("mixed_float16")
table.block(keras.Input((3,)))
