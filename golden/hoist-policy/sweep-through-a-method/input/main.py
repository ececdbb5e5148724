import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
class R:
    def advance(self):
        self.policy = self.queue.pop()
    def run(self):
        while self.queue:
            self.advance()
            mixed_precision.set_global_policy(self.policy)
            self.fit()
