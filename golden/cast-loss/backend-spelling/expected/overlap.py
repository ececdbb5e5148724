from tensorflow.keras import backend as K

NAME = 'dice'


def dice(y_true, y_pred, smooth=1.0):
    y_true = K.cast(y_true, 'float32')
    y_pred = K.cast(y_pred, 'float32')
    both = K.sum(y_true * y_pred)
    return (2 * both + smooth) / (K.sum(y_true) + K.sum(y_pred) + smooth)
