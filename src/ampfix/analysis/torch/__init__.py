"""Questions about PyTorch code."""
