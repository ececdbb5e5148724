"""The tensors of Keras and TensorFlow."""
