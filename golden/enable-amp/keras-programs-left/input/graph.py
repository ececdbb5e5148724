import tensorflow as tf
from tensorflow import keras

session = tf.Session()
model = keras.Sequential([keras.layers.Dense(2)])
