"""The tensors of PyTorch."""
