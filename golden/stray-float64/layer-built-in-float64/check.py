import torch

from precise import result

assert result.dtype == torch.float64
