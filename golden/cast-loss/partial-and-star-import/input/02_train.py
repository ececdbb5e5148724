from functools import partial

from objectives import *

model = tf.keras.Sequential([tf.keras.layers.Dense(3, activation="softmax", dtype="float32")])
model.compile(optimizer="adam", loss=partial(focal, gamma=2.0))
