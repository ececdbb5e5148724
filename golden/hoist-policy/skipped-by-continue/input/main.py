import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
def run(exps):
    for e in exps:
        if not e.amp:
            train(e)
            continue
        mixed_precision.set_global_policy("mixed_float16")
        train(e)
