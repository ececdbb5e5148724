from tensorflow.keras.mixed_precision import Policy, set_global_policy

set_global_policy(Policy("mixed_float16"))
