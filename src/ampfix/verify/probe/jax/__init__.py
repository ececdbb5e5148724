"""The probe on JAX, which it follows through Keras."""
