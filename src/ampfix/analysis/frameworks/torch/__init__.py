"""PyTorch's autocast regions and training steps, and what its layers need."""
