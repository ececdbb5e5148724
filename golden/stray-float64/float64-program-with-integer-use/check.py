import torch
from main import chosen, values

assert values.dtype == chosen.dtype == torch.float64
