import keras
from tf_keras import Sequential, layers
from tf_keras import mixed_precision

mixed_precision.set_global_policy("mixed_bfloat16")

keras.utils.set_random_seed(0)
model = Sequential([layers.Dense(8)])
