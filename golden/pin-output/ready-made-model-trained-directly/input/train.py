import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
model = keras.applications.MobileNetV2(weights=None, classes=10)
model.compile('adam', 'categorical_crossentropy')
model.fit(ds)
