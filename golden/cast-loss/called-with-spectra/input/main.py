import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
def spec(y_true, y_pred):
    return tf.reduce_mean(tf.abs(y_true - y_pred))
with tf.GradientTape() as t:
    l = spec(tf.signal.stft(y, 64, 32), tf.signal.stft(model(x), 64, 32))
g = t.gradient(l, model.trainable_variables)
