"""Questions about Keras and TensorFlow code."""
