import keras
from keras import layers, ops


class Attend(layers.Layer):
    def call(self, scores, padding):
        return ops.softmax(scores + ops.cast(padding, scores.dtype) * (-3e4 if keras.backend.standardize_dtype(scores.dtype) == "float16" else -1e9))
