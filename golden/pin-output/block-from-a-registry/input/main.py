import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
REG = {}
def register(name):
    def deco(f):
        REG[name] = f
        return f
    return deco
@register("mlp")
def mlp():
    return keras.Sequential([layers.Dense(64), layers.Dense(32)])
class Net(keras.Model):
    def __init__(self, cfg):
        super().__init__()
        self.body = REG[cfg.arch]()
        self.head = layers.Dense(10)
    def call(self, x):
        return self.head(x + self.body(x))
