import torch

import scaled

assert (scaled.weights.dtype, scaled.result.dtype) == (torch.float64, torch.float32)
