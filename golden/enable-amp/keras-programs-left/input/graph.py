import tensorflow as tf
from tensorflow import keras

session = tf.Session()
model = keras.Sequential([keras.layers.Dense(2)])
model.fit([[1.0]], [[1.0, 2.0]])
