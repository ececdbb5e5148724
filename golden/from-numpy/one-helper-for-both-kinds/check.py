import torch

import batches

assert batches.loss.dtype == torch.float32
assert batches.classes.dtype == torch.int64
