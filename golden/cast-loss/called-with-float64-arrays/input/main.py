import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
W = np.array([1., 2.])
def rmse(y_true, y_pred):
    return K.sqrt(K.mean(K.square(y_true - y_pred)))
score = rmse(np.random.rand(4), np.random.rand(4)) + tf.constant(1., tf.float64)
