"""Rewrite Keras, TensorFlow and PyTorch repositories to be mixed-precision ready."""

__version__ = "0.2.0"
