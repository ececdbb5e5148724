import keras
from tf_keras import Sequential, layers

keras.utils.set_random_seed(0)
model = Sequential([layers.Dense(8)])
