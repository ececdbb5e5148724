import tensorflow.keras.mixed_precision.experimental as amp

amp.set_policy(amp.Policy("mixed_float16", loss_scale=128))
