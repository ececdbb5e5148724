import torch

from waves import epoch

assert epoch().dtype == torch.float32
