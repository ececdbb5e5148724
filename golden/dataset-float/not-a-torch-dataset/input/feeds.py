import numpy as np
from tensorflow.keras.utils import Sequence


class Batches(Sequence):
    def __getitem__(self, index):
        return np.random.rand(8, 3), np.random.rand(8)


class History:
    def __getitem__(self, epoch):
        return np.zeros(epoch)
