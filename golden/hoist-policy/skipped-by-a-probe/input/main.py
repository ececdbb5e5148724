import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
for attempt in range(3):
    if not gpu_ok():
        break
    mixed_precision.set_global_policy("mixed_float16")
    train()
