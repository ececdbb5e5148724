from tensorflow.keras.mixed_precision import experimental as mixed_precision
