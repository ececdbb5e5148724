"""Keras models, policies and gradient tapes."""
