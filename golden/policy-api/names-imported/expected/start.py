from tensorflow.keras.mixed_precision import Policy, set_global_policy as use

use(Policy("mixed_float16"))
