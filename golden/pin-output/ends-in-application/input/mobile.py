from tensorflow import keras
from tensorflow.keras import layers

image = keras.Input((96, 96, 3))
scaled = layers.Rescaling(1 / 255)(image)
model = keras.Model(image, keras.applications.MobileNet((96, 96, 3), weights=None, classes=4)(scaled))
model.compile("adam", "categorical_crossentropy")
