import transformers
from tensorflow import keras

keras.mixed_precision.set_global_policy("mixed_float16")
transformers.TFAutoModel.from_pretrained("bert").compile("sgd")
