from tensorflow.keras.losses import Loss


class Weighted(Loss):
    weight = 2.0
