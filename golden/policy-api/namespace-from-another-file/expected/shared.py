from tensorflow.keras import mixed_precision
