from keras import layers, ops


class Attend(layers.Layer):
    def call(self, scores, padding):
        return ops.softmax(scores + ops.cast(padding, scores.dtype) * -1e9)
