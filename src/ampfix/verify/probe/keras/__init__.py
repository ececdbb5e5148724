"""The probe on Keras 3, whatever its backend, and on tf_keras."""
