import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
vec = keras.Sequential([keras.Input((1,), dtype=tf.string), layers.TextVectorization()])
aug = keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.1)])
ds = ds.map(lambda x, y: (aug(x), y))
i = keras.Input((4,))
m = keras.Model(i, layers.Lambda(lambda t: tf.argmax(t, -1))(layers.Dense(3)(i)))
