from tensorflow.keras.layers import *
from tensorflow.keras.models import *


def classify(features, classes):
    features = Dense(classes, name='logits')(features)
    return Activation('softmax')(features)
