from tensorflow.keras.mixed_precision.experimental import Policy, set_policy as use

use(Policy("mixed_float16"))
