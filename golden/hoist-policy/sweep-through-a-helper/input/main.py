import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers, mixed_precision, backend as K
cfg = {}
def apply(c, p): c["p"] = p
for p in ("float32", "mixed_float16"):
    apply(cfg, p)
    mixed_precision.set_global_policy(cfg["p"])
    train()
