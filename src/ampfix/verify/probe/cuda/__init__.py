"""A stand-in for an NVIDIA GPU: tensors stay on the CPU, and follow CUDA's rules.

`standin.install()` sets it up, with or without the rest of the probe. Unlike the probe's other
modules, these import torch.
"""
