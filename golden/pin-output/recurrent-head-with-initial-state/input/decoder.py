from tensorflow import keras
from tensorflow.keras import layers

steps = keras.Input((2, 3))
context = keras.Input((5,))
state = layers.Dense(4)(context)
model = keras.Model([steps, context], layers.GRU(4)(steps, initial_state=state))
