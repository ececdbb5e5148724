import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
vgg = keras.applications.VGG19(include_top=False)
feat = keras.Model(vgg.input, vgg.get_layer('block3_conv3').output)
def perc(y_true, y_pred):
    return K.mean(K.square(feat(y_true) - feat(y_pred))) + K.mean(K.abs(y_true - y_pred))
model.compile('adam', perc)
