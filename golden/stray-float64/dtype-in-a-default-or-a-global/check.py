import main
import torch

assert main.total.dtype == main.noise(1).dtype == torch.float64
