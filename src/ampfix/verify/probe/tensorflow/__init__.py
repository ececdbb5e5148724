"""The probe on TensorFlow."""
