from tensorflow import keras
from tensorflow.keras import layers

state = keras.Input((4,))
hidden = layers.Dense(8, activation="relu", name="hidden")(state)
value = layers.Dense(2)(hidden)
advantage = layers.Dense(2)(hidden)
q_network = keras.Model(state, layers.add([value, advantage], dtype="float32"))
