import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
import argparse
p = argparse.ArgumentParser()
p.add_argument("--dtype", default="float64")
args = p.parse_args()
K.set_floatx(args.dtype)
m = keras.Sequential([layers.Dense(8), layers.Dense(1)])
def loss(y_true, y_pred):
    return tf.reduce_mean(tf.square(y_true - y_pred))
m.compile("adam", loss)
