import main
import torch

assert main.first.dtype == main.second.dtype == torch.float32
