import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
cfg = {"policy": "float32"}
m = keras.Sequential([layers.Dense(3, dtype="float32")])
cfg.update(load_yaml("c.yml"))
mixed_precision.set_global_policy(cfg["policy"])
m.fit(x, y)
