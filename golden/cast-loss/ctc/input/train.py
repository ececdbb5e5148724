import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
def CTCLoss(y_true, y_pred):
    b = tf.cast(tf.shape(y_true)[0], dtype='int64')
    il = tf.cast(tf.shape(y_pred)[1], dtype='int64') * tf.ones((b, 1), dtype='int64')
    return keras.backend.ctc_batch_cost(y_true, y_pred, il, il)
model.compile('adam', loss=CTCLoss)
