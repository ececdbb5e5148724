from tensorflow import keras
from tensorflow.keras import layers

augment = keras.Sequential([layers.RandomFlip("horizontal"), layers.RandomRotation(0.1)])
model = keras.Sequential([augment, layers.Conv2D(8, 3), layers.Flatten(), layers.Dense(5, dtype="float32")])
