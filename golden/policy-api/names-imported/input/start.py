from tensorflow.keras.mixed_precision.experimental import Policy, set_policy

set_policy(Policy("mixed_float16"))
