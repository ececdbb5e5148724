import torch

from anneal import result

assert result.dtype == torch.float32
